from laserscar_pacs.jobs.delivery.contact import check_if_due
from laserscar_pacs.jobs.operations.deliveries import read_destinations
from laserscar_pacs.jobs.operations.problems import NAMED_REFUSALS
from tests.support.peers import Pacs, free_port
from tests.support.site import photograph


def test_an_outage_is_one_problem_and_a_held_study_is_not_failing(site, pacs):
    site.send_to(pacs)
    site.visit("P0", accession_number="A0")
    pacs.status = 0xA700
    waiting = [site.visit(f"P{n}", accession_number=f"A{n}") for n in (1, 2, 3)]
    site.advance(hours=2)
    site.deliver(), site.deliver(), site.deliver()
    site.settle(photograph(waiting[2], "L", PatientID="OTHER"))

    _, outage = site.problems()
    assert (outage.kind, outage.destination) == ("undelivered", "pacs")
    assert outage.detail == (
        "2 objects waiting for pacs, the oldest since 2026-03-01 12:02 UTC: "
        "status A700 (Refused: Out of Resources). Last contact: 2026-03-01 12:01 UTC"
    )
    with site.database.read() as tx:
        [status] = read_destinations(site.node, tx)
        assert (status.waiting, status.failing, status.held) == (2, 2, 1)


def test_a_destination_that_is_down_while_nothing_waits_is_a_problem(site):
    def problems_after(**time):
        site.advance(**time)
        check_if_due(site.node, site.settings.destinations[0])
        return [problem.kind for problem in site.problems()]

    with Pacs(free_port()) as pacs:
        site.send_to(pacs)
        assert problems_after() == []
    assert problems_after(seconds=59) == []  # it is not asked again yet
    site.restart(mode="silent")
    assert problems_after(minutes=1) == []  # and never in silent mode
    site.restart(mode="live")
    assert problems_after() == ["destination_down"]
    with Pacs(pacs.port):
        assert problems_after() == []


def test_many_refusals_for_one_cause_are_one_problem(site, pacs):
    pacs.status = 0xC000
    site.send_to(pacs)
    for number in range(NAMED_REFUSALS):
        site.visit(f"P{number}", accession_number=f"A{number}")
    assert len({problem.study_instance_uid for problem in site.problems()}) == NAMED_REFUSALS
    site.visit("LAST")
    [refused] = site.problems()
    assert (refused.kind, refused.destination) == ("refused", "pacs")
    assert refused.detail.startswith("pacs did not get 6 objects, the oldest since 2026-03-01")
