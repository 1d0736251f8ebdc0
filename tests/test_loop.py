"""From graders' reviews to a retrained model's revised report, with real networks throughout."""

import numpy as np
from PIL import ImageDraw

from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.jobs.pipeline.score import Scorer
from laserscar_pacs.rules.triage import Side, Thresholds
from tests.support.bundles import one_thread, write_tiny_bundle
from tests.support.labelled import read_rows, write_rows
from tests.support.photographs import healthy_eye
from tests.support.site import Site, read, study
from tests.support.web import Visitor, served

# `present` begins at the lowest of five lasered validation scores, and one in six eyes like those
# scores lower still. So the new eye has far more scars than any that was reviewed.
REVIEWED_SCARS, NEW_SCARS = 25, 100


def eye(number, scars):
    random = np.random.default_rng(number)
    picture = healthy_eye(400).rotate(random.uniform(0, 360))
    for centre in random.uniform(85, 315, (scars, 2)).tolist():
        ImageDraw.Draw(picture).circle(centre, 7, (250, 215, 150))
    return picture


def sort_by_picture(labels):
    """An export is in the order of its random pseudonyms, and the order decides the split."""
    rows = sorted(read_rows(labels), key=lambda row: (labels.parent / row["file"]).read_bytes())
    return write_rows(labels, rows)


def test_receive_review_export_train_shadow_compare_activate_rescore_revise(tmp_path, pacs):
    doubter = write_tiny_bundle(tmp_path / "doubter", members=1, thresholds=Thresholds(1e-9, 1))
    with one_thread(), Site(tmp_path, None, doubter) as site:
        site.send_to(pacs)

        def run(*arguments):
            ran = site.run(*arguments)
            assert ran.code == 0, ran.err
            return ran

        def settle(*photographs):
            site.scorer = Scorer(site.node)
            site.settle(*(wrap_photograph(*each, Side.LEFT) for each in photographs))

        reviewed = {number: study(f"P{number}") for number in range(40)}
        settle(*((eye(n, n % 2 * REVIEWED_SCARS), header) for n, header in reviewed.items()))
        with served(site) as address, Visitor(address) as grader:
            grader.log_in("grader")
            for number, header in reviewed.items():
                path, verdict = f"/studies/{header.study_instance_uid}", ("absent", "present")
                grader.submit(f"{path}/reviews", grader.get(path), verdict=verdict[number % 2])
        settle((eye(101, NEW_SCARS), unreviewed := study("NEW")))
        assert site.study(unreviewed)["pathway"] == "manual_review"

        run("dataset", "export", "--out", tmp_path / "data-set")
        labels = ("--labels", sort_by_picture(tmp_path / "data-set/labels.csv"), "--device", "cpu")
        recipe = ("--from", doubter, "--recipe", "rehearsal", "--steps", 60)
        run("train", *labels, *recipe, "--out", tmp_path / "ours")
        run("models", "shadow", tmp_path / "ours")
        run("rescore")
        compared = run("models", "compare", "--format", "json").json
        assert compared["reviewed_left_out"] == len(reviewed)
        assert [(c["patient_id"], c["after"]) for c in compared["pathway_changes"]] == [
            ("NEW", "stability_check")
        ]

        sent = len(pacs.received)
        run("models", "activate", "ours")
        run("rescore")
        site.settle()
    [revised] = map(read, pacs.received[sent:])
    assert (revised.patient_id, revised.pathway, revised.revision) == ("NEW", "stability_check", 2)
