import pytest
from sqlalchemy import select

from laserscar_pacs.db.tables import metadata
from laserscar_pacs.errors import StorageError
from laserscar_pacs.jobs.corrections import resolve
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.jobs.operations.verify import verify_store
from tests.support.site import DOUBTFUL, SCARRED, photograph, study

ERASED = {"patient_name": "Vanishing^Vera", "birth_date": "19311130", "accession_number": "ACCGONE"}
TRACES = ["GONE", "Vanishing", "19311130"]


def everything(site):
    with site.database.read() as tx:
        return repr([tx.tuples(select(table)) for table in metadata.sorted_tables])


def without_pixels(site):
    return {row["patient_id"] for row in site.rows("image") if row["pixels_removed_at"]}


def test_old_pixels_go_and_their_results_stay(site):
    site.restart(retention={"max_age_days": 30})
    old = site.visit("OLD", left=SCARRED)
    site.advance(days=31)
    site.visit("NEW")
    purge(site.node)
    assert (without_pixels(site), len(site.files())) == ({"OLD"}, 2)
    assert site.eyes(old)["L"] == "present"
    assert (list(verify_store(site.node)), site.problems()) == ([], [])
    assert site.eyes(site.visit("OLD", "20260501"))["L"] == "undetermined"


def test_the_oldest_go_until_the_rest_fit(site):
    for patient in ("P1", "P2", "P3"):
        site.visit(patient)
    [(size,)] = site.sql("SELECT sum(size) FROM objects WHERE path IS NOT NULL")
    site.restart(retention={"max_gigabytes": 0.5 * int(size) / 1e9})
    purge(site.node)
    assert without_pixels(site) == {"P1", "P2"}


@pytest.mark.parametrize("limit", [{"max_age_days": 1}, {"max_gigabytes": 1e-9}])
def test_what_is_still_needed_stays_and_is_a_problem(site, pacs, limit):
    site.restart(retention=limit)
    site.visit("AWAITS REVIEW", left=DOUBTFUL, right=SCARRED)
    site.send_to(pacs)
    pacs.status = 0xA700
    site.visit("UNDELIVERED")
    site.receive(photograph(study("UNREPORTED"), "R"))
    site.advance(days=2)
    purge(site.node)
    assert len(site.files()) == 5
    assert "retention" in {problem.kind for problem in site.problems()}


def test_a_failure_after_the_tombstone_leaves_no_file_behind(sqlite_site, monkeypatch):
    site = sqlite_site
    site.restart(retention={"max_gigabytes": 1e-9})
    site.visit()

    def fail(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(site.node.store, "remove", fail)
    with pytest.raises(StorageError):
        purge(site.node)
    site.restart(retention={})
    purge(site.node)
    assert site.files() == []


def test_erasure_leaves_no_trace_and_nobody_else_is_touched(site, pacs):
    site.send_to(pacs)
    site.visit("KEPT")
    kept = site.rows("image"), site.files()
    reviewed = site.visit("GONE-1", left=SCARRED, **ERASED)
    site.visit("GONE-TEMP", **ERASED)
    (file := site.folder / "treated.csv").write_text("patient,eye\nGONE-TEMP,R\nGONE-1,L\nX,R\n")
    site.run("patients", "import", file)
    site.run("patients", "merge", "GONE-TEMP", "GONE-1")
    site.run("studies", "review", reviewed.study_instance_uid, "L", "present")
    pacs.status = 0xA700
    site.settle()
    site.receive(photograph(study("GONE-1", **ERASED), "R"))
    models.shadow(site.node, site.new_model(), "admin")
    site.run("rescore", "--patient", "GONE-1", "--no-wait")
    advance_runs(site.node)

    assert site.run("patients", "erase", "GONE-1", stdin="n\n").code == 1
    assert site.run("patients", "erase", "GONE-1", stdin="y\n").code == 0
    pacs.status, sent = 0, len(pacs.received)
    site.finish_runs()
    assert (site.rows("image"), site.files(), len(pacs.received)) == (*kept, sent)
    assert site.audit("patient_erased")[0][1] == {"studies": 3, "files": 5}
    assert site.count("treated_eyes") == 1
    on_disk = b"".join(f.read_bytes() for f in site.settings.data_dir.rglob("*") if f.is_file())
    for trace in TRACES:
        assert trace not in everything(site)
        assert trace.encode() not in on_disk


def test_a_shared_study_is_resolved_first_and_then_loses_only_their_image(site):
    own = study("KEPT")
    stray = photograph(own, "L", PatientID="GONE", PatientName="Vanishing^Vera")
    site.settle(photograph(own, "R"), stray)
    ran = site.run("patients", "erase", "GONE", "--yes")
    assert (ran.code, "resolve it first" in ran.err) == (2, True)
    resolve.keep(site.node, own.study_instance_uid, [1], "admin")
    site.settle()
    assert site.run("patients", "erase", "GONE", "--yes").code == 0
    site.settle()
    assert (site.eyes(own), len(site.files())) == ({"R": "absent"}, 1)
    assert "GONE" not in everything(site)


def test_a_study_that_was_moved_away_stays_and_is_named(site):
    misfiled = site.visit("GONE")
    site.visit("GONE", "20250101")
    site.run("studies", "move", misfiled.study_instance_uid, "P2", "--name", "Other^Olga")
    ran = site.run("patients", "erase", "GONE", "--yes")
    assert misfiled.study_instance_uid in ran.err
    site.settle(photograph(misfiled, "R"))
    assert [(r["patient_id"], r["state"]) for r in site.rows("study")] == [("P2", "reported")]
