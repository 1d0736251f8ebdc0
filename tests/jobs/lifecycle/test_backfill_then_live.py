"""A study that was backfilled is sent once its photographs arrive as live work."""

from datetime import timedelta

import pytest
from pydicom import uid

from laserscar_pacs.db.work import backfills
from laserscar_pacs.dicom.network.search import Search
from laserscar_pacs.jobs.lifecycle import backfill
from laserscar_pacs.jobs.lifecycle.fetch import open_archive
from tests.support.reconciling import compare, photographed, start, told


def backfilled(site, archive):
    eyes = photographed(archive, "P1")
    with open_archive(site.node, archive.destination(), ["OP"], "get") as source:
        wanted = backfill.make_plan(site.node, source, [Search(patient_id="P1")]).studies
        options = {"sends": False, "per_minute": 1, "actor": "admin"}
        assert [fault for _, fault in backfill.fetch_all(site.node, source, wanted, **options)] == [
            None
        ]
    return eyes


@pytest.mark.parametrize("was_reported", [True, False])
@pytest.mark.parametrize("arrival", ["the same", "a new image", "reconciliation"])
def test_a_backfilled_study_that_then_arrives_live_is_sent(
    site, archive, pacs, arrival, was_reported
):
    start(site, archive, pacs)
    eyes = backfilled(site, archive)
    if was_reported:
        site.settle()
    assert pacs.received == []
    if arrival == "a new image":
        eyes[0].SOPInstanceUID = uid.generate_uid()
    if arrival == "reconciliation":
        compare(site)
    else:
        site.settle(*eyes)
    [row] = site.rows("study")
    assert (row["origin"], row["delivery"], told(pacs)) == (
        "live",
        "delivered",
        {"P1": "stability_check"},
    )
    site.settle(*eyes)
    assert len(pacs.received) == 1


def test_the_active_model_reports_a_backfilled_study_that_then_arrives_live(live, archive, pacs):
    eyes = backfilled(live, archive)
    live.settle()
    live.do("models", "activate", live.new_model(lambda _: 0.5))
    live.settle(*eyes)
    live.settle()
    assert (told(pacs), len(pacs.received)) == ({"P1": "manual_review"}, 1)


def test_a_backfilled_study_stays_unsent_when_no_photograph_arrives_live(live, archive, pacs):
    right, _ = backfilled(live, archive)
    right.update({"SOPInstanceUID": uid.generate_uid(), "SOPClassUID": uid.RawDataStorage})
    live.settle(right)
    assert (live.rows("study")[0]["origin"], pacs.received) == ("backfill", [])


def test_a_killed_backfill_does_not_keep_a_live_study_unsent(live, archive, pacs):
    eyes = photographed(archive, "P1")
    with live.database.write() as tx:
        backfills.begin(tx, eyes[0].StudyInstanceUID, sends=False)
    live.now += backfills.ANSWER_EXPECTED_FOR + timedelta(seconds=1)
    live.settle(*eyes)
    assert told(pacs) == {"P1": "stability_check"}
