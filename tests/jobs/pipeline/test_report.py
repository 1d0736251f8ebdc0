from io import BytesIO

import pytest
from pydicom import dcmread, uid

from laserscar_pacs.dicom.objects.report import build_report
from laserscar_pacs.jobs.pipeline import report
from tests.support.site import BLACK, CLEAR, DOUBTFUL, SCARRED, photograph, read, study


def predecessors(content):
    return [
        instance.ReferencedSOPInstanceUID
        for item in dcmread(BytesIO(content)).get("PredecessorDocumentsSequence", [])
        for series in item.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    ]


def instance_uid(content):
    return dcmread(BytesIO(content)).SOPInstanceUID


def drafted(site):
    site.score()
    site.advance(60)
    draft = report.draft(site.node, 1)
    return draft, build_report(draft.content, site.settings.report)


@pytest.mark.parametrize(
    ("left", "verdict", "pathway"),
    [
        (CLEAR, "absent", "dr_grading"),
        (SCARRED, "present", "stability_check"),
        (DOUBTFUL, "undetermined", "manual_review"),
        (BLACK, "undetermined", "manual_review"),
    ],
)
def test_the_views_and_the_report_agree(site, pacs, left, verdict, pathway):
    site.send_to(pacs)
    header = study()
    site.settle(photograph(header, "R"), photograph(header, "L", left))
    [sent] = map(read, pacs.received)
    assert sent.eyes == site.eyes(header) == {"R": "absent", "L": verdict}
    assert (sent.study_instance_uid, sent.patient_id) == (header.study_instance_uid, "P1")
    row = site.study(header)
    assert sent.pathway == row["pathway"] == row["first_pathway_sent"] == pathway
    assert (row["revision"], row["delivery"], str(row["study_date"])) == (
        1,
        "delivered",
        "2026-03-01",
    )


def test_a_study_waits_for_its_quiet_time_and_for_every_score(site):
    header = study()
    site.receive(photograph(header, "R"))
    site.score()
    site.advance(59)
    site.report()
    site.receive(photograph(header, "L"))
    site.advance(60)
    site.report()
    assert site.count("reports") == 0
    site.score()
    site.report()
    assert site.count("reports") == 1


def test_a_late_image_makes_a_revision_that_names_its_predecessor(site, pacs):
    site.send_to(pacs)
    header = study()
    site.settle(photograph(header, "R"))
    site.settle(photograph(header, "L", SCARRED))
    first, second = pacs.received
    assert [(read(r).revision, read(r).pathway) for r in pacs.received] == [
        (1, "dr_grading"),
        (2, "stability_check"),
    ]
    assert (predecessors(first), predecessors(second)) == ([], [instance_uid(first)])
    assert site.study(header)["first_pathway_sent"] == "dr_grading"


def test_a_revision_also_names_the_last_report_that_the_pacs_has(site, pacs):
    site.send_to(pacs)
    header = study()
    site.settle(photograph(header, "R"))
    pacs.status = 0xA700
    site.settle(photograph(header, "L"))
    pacs.status = 0
    site.settle(photograph(header, "L", SCARRED))
    first, unsent, third = pacs.attempts
    assert set(predecessors(third)) == {instance_uid(unsent), instance_uid(first)}


def test_a_skipped_object_makes_no_revision(site):
    header = study()
    site.settle(photograph(header, "R"))
    site.settle(photograph(header, "L", SOPClassUID=uid.EncapsulatedPDFStorage, PatientName="DOE"))
    assert (site.study(header)["revision"], site.eyes(header)) == (1, {"R": "absent"})


def test_a_study_with_only_skipped_objects_gets_no_report_and_says_so(site):
    header = study()
    site.settle(photograph(header, "R", ImageType=["ORIGINAL", "PRIMARY", "", "FA"]))
    row = site.study(header)
    assert (row["state"], row["pathway"], row["revision"]) == ("no_photographs", None, None)
    [image] = site.rows("image")
    assert (image["verdict"], "angiogra" in image["reason"]) == ("skipped", True)
    site.advance(days=2)
    assert site.problems() == []


def test_the_sites_thresholds_and_field_count_apply(site):
    site.restart(triage={"present_from": 0.4, "min_gradable_images": 2})
    header = study()
    site.settle(photograph(header, "R"), photograph(header, "L", DOUBTFUL))
    assert site.eyes(header) == {"R": "undetermined", "L": "present"}


def test_a_report_built_from_an_outdated_study_does_not_commit(site):
    header = study()
    site.receive(photograph(header, "R"))
    draft, encoded = drafted(site)
    site.receive(photograph(header, "L", SCARRED))
    assert not report.commit(site.node, draft, encoded)
    site.settle()
    assert site.sql("SELECT revision, pathway FROM reports") == [(1, "stability_check")]


def test_of_two_workers_with_one_draft_only_one_commits(site):
    site.receive(photograph(study(), "R"))
    draft, encoded = drafted(site)
    assert [report.commit(site.node, draft, encoded) for _ in range(2)] == [True, False]
    assert site.count("reports") == 1


def test_a_change_raises_the_version_of_the_patients_later_studies_only(site):
    dates = {"earlier": "20240101", "changed": "20250101", "later": "20260101"}
    headers = {name: study(study_date=day) for name, day in dates.items()}
    headers["stranger"] = study("P2", study_date="20260101")
    site.settle(*(photograph(header, "R") for header in headers.values()))
    before = site.sql("SELECT version FROM studies ORDER BY id")
    site.receive(photograph(headers["changed"], "L"))
    after = site.sql("SELECT version FROM studies ORDER BY id")
    assert [new > old for old, new in zip(before, after, strict=True)] == [False, True, True, False]
    site.settle()
    assert site.study(headers["later"])["revision"] == 1


def test_a_report_that_cannot_be_made_is_shown_and_holds_up_no_other(site, monkeypatch):
    def build(content, settings):
        if content.study.patient_id == "P1":
            raise ValueError("cannot encode Doe^Jane")
        return build_report(content, settings)

    broken, fine = study("P1"), study("P2")
    with monkeypatch.context() as patch:
        patch.setattr(report, "build_report", build)
        site.settle(photograph(broken, "R"), photograph(fine, "R"))
    [problem] = site.problems()
    assert (problem.kind, "Doe" in problem.detail) == ("report_failed", False)
    assert site.study(fine)["revision"] == 1
    site.settle()
    assert (site.study(broken)["revision"], site.problems()) == (1, [])


def test_a_study_unreported_past_the_deadline_is_a_problem(site):
    header = study()
    site.receive(photograph(header, "R"))
    site.advance(minutes=61)
    assert site.problems() == []
    site.advance(1)
    [problem] = site.problems()
    assert (problem.kind, problem.study_instance_uid) == ("unreported", header.study_instance_uid)
