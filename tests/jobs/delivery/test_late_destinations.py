"""A destination that is added later is not sent old studies' photographs unasked."""

from importlib import import_module
from io import BytesIO

import pytest
from pydicom import dcmread

from laserscar_pacs.jobs.delivery.resend import resend_studies
from tests.support.site import DOUBTFUL, SCARRED, photograph, study

BOTH = ["report", "photographs"]


def photographs_of(pacs):
    sent = [dcmread(BytesIO(content)) for content in pacs.received]
    return sorted(each.PatientID for each in sent if each.Modality == "OP")


def review(site, header, verdict):
    assert site.run("studies", "review", header.study_instance_uid, "L", verdict).code == 0
    site.settle()


@pytest.mark.parametrize("before", [None, ["report"]], ids=["absent", "took only reports"])
def test_a_revised_old_study_sends_its_report_and_no_photographs(site, pacs, before):
    if before:
        site.send_to(pacs, content=before)
    old = site.visit("OLD")
    pacs.received.clear()
    site.send_to(pacs, content=BOTH)
    review(site, old, "absent")
    review(site, old, "present")
    site.settle(photograph(old, "L", SCARRED))
    assert (bool(pacs.received), photographs_of(pacs), site.problems()) == (True, [], [])
    site.visit("NEW")
    assert photographs_of(pacs) == ["NEW", "NEW"]


def test_a_study_that_was_still_arriving_is_not_old(site, pacs):
    header = study("P1")
    site.receive(photograph(header, "R"))
    site.send_to(pacs, content=BOTH)
    site.settle(photograph(header, "L"))
    assert photographs_of(pacs) == ["P1", "P1"]


def test_resend_sends_them_and_their_successors_only_where_it_was_asked(site, pacs):
    old = site.visit("OLD")
    site.restart(destinations=[pacs.destination(name=name, content=BOTH) for name in "ab"])
    resend_studies(site.node, [old.study_instance_uid], "a", "ann")
    site.settle()
    site.settle(photograph(old, "L"))
    sent = site.sql("SELECT destination, state FROM outbox WHERE report_id IS NULL")
    assert sent == [("a", "delivered")] * 3


def test_an_upgrade_keeps_the_studies_that_a_destination_was_serving(site, pacs):
    old, waiting = site.visit("OLD"), site.visit("WAITING", left=DOUBTFUL)
    site.send_to(pacs, content=["photographs"], eye_verdicts=["present"])
    site.visit("FIRST", left=SCARRED)
    later = site.visit("LATER")
    site.sql("UPDATE studies SET forwards_to = NULL")
    migration = import_module("laserscar_pacs.migrations.versions.0004_messages_and_forwarding")
    with site.database.write() as tx:
        migration.fill_forwards_to(tx.connection)
    for header in (old, waiting, later):
        review(site, header, "present")
    assert photographs_of(pacs) == ["FIRST", "LATER", "WAITING"]
