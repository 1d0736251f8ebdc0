import socket
from contextlib import contextmanager
from functools import partial

import hl7
import pytest
from hl7.client import MLLPClient
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from laserscar_pacs.db import feed as feed_messages
from laserscar_pacs.errors import DatabaseError
from laserscar_pacs.hl7v2 import mllp
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.sources.adt import answer_message
from tests.support.peers import PATIENCE, free_port
from tests.support.site import SCARRED
from tests.support.systems import merge_message as merge


@contextmanager
def feed(site, **settings):
    """Gives a function that sends a message, and returns the acknowledgement's code."""
    site.restart(adt={"port": free_port(), "allowed_senders": ["PAS"]} | settings)
    with (
        mllp.listening(site.settings.adt, partial(answer_message, site.node)),
        MLLPClient("127.0.0.1", site.settings.adt.port) as client,
    ):

        def send(message):
            answer = client.send_message(message).decode().strip("\x0b\x1c\r")
            if not answer:
                return None
            client.socket.sendall(b"\n")  # as some senders do between frames
            site.settle()
            if hl7.parse(answer)["MSA.F1"] == "AA":
                assert parse_message(answer, VALIDATION_LEVEL.STRICT).validate()
            return hl7.parse(answer)["MSA.F1"]

        yield send


@pytest.mark.parametrize("event", ["A40", "A47"])
def test_a_merge_is_a_correction_that_is_made_once_and_can_be_undone(site, event):
    old, new = site.visit("OLD", "20250101", left=SCARRED), site.visit("NEW")
    with feed(site) as send:
        assert [send(merge(event=event, number=number)) for number in (1, 1, 2)] == ["AA"] * 3
        assert (site.study(old)["patient_id"], site.eyes(new)["L"]) == ("NEW", "undetermined")
        assert [actor for actor, _ in site.audit("corrected")] == ["HL7 PAS 1"]
        site.do("corrections", "undo", 1)
        assert (send(merge(event=event)), site.study(old)["patient_id"]) == ("AA", "OLD")


@pytest.mark.parametrize("issuer", ["", "HOSP"])
def test_a_merge_whose_images_come_later_is_remembered_without_names(sqlite_site, issuer):
    site = sqlite_site
    with feed(site) as send:
        assert send(merge(name="Secret^Sam")) == "AA"
    assert "Secret" not in str(site.sql("SELECT * FROM corrections"))
    late = site.visit("OLD", issuer=issuer, patient_name="Secret^Sam")
    assert site.study(late)["patient_id"] == "NEW"
    assert "Secret^Sam" in site.sql("SELECT header FROM studies")[0][0]


def test_an_id_that_is_changed_and_changed_back(sqlite_site):
    site, header = sqlite_site, sqlite_site.visit("OLD")
    with feed(site) as send:
        send(merge(event="A47", name="Döe\\T\\Roe^Jane"))
        assert site.study(header)["patient_id"] == "NEW"
        assert "Döe&Roe^Jane" in site.sql("SELECT header FROM studies")[0][0]
        assert send(merge("NEW^^^HOSP^MR", "OLD^^^HOSP^MR", "A47", number=2)) == "AA"
    assert site.study(header)["patient_id"] == "OLD"


def test_only_the_sites_own_authority_speaks_for_images_without_an_issuer(sqlite_site):
    site, header = sqlite_site, sqlite_site.visit("OLD")
    both = merge("OLD^^^NHS^NH~X^^^HOSP^MR", "Y^^^HOSP^MR~NEW^^^NHS^NH")
    with feed(site) as send:
        assert send(both) == "AE"
    assert "assigning_authority" in site.problems()[0].detail
    with feed(site, assigning_authority="HOSP") as send:
        assert send(both) == "AA"
    assert (site.study(header)["patient_id"], site.study(site.visit("X"))["patient_id"]) == (
        "OLD",
        "Y",
    )


@pytest.mark.parametrize(("fault", "problems"), [(DatabaseError, 0), (KeyError, 1)])
def test_a_fault_of_the_node_gets_no_answer_and_the_resend_is_applied(
    sqlite_site, monkeypatch, fault, problems
):
    def fail(*_):
        raise fault

    site, header = sqlite_site, sqlite_site.visit("OLD")
    with monkeypatch.context() as broken, feed(site) as send:
        broken.setattr(correct, "recompute", fail)
        assert (send(merge()), site.count("corrections")) == (None, 0)
    assert len(site.problems()) == problems
    with feed(site) as send:
        assert send(merge()) == "AA"
    assert (site.study(header)["patient_id"], site.problems()) == ("NEW", [])


@pytest.mark.parametrize(
    ("issuer", "old", "new"),
    [
        ("", "OLD^^^OTHER", "NEW^^^OTHER~7^^^HOSP"),
        ("", "OLD^^^HOSP~9^^^NHS", "9^^^NHS"),
    ],
)
def test_a_merge_that_does_not_fit_the_nodes_patients_is_refused(sqlite_site, issuer, old, new):
    sqlite_site.visit("OLD", issuer=issuer), sqlite_site.visit("STRANGER", birth_date="19810101")
    with feed(sqlite_site) as send:
        assert (send(merge(old, new)), sqlite_site.count("corrections")) == ("AE", 0)


@pytest.mark.parametrize(
    ("issuer", "old", "new"), [("HOSP", "OLD", "NEW"), ("", "OLD^^^HOSP", "STRANGER^^^HOSP")]
)
def test_a_merge_that_a_person_must_judge_is_kept_and_waits(sqlite_site, issuer, old, new):
    site, header = sqlite_site, sqlite_site.visit("OLD", issuer=issuer)
    site.visit("STRANGER", birth_date="19810101")
    with feed(site) as send:
        assert (send(merge(old, new)), site.study(header)["patient_id"]) == ("AA", "OLD")
    assert [problem.kind for problem in site.problems()] == ["merge_waiting"]


def test_an_authority_that_is_only_an_oid_is_not_the_sites_own(sqlite_site):
    header = sqlite_site.visit("OLD")
    with feed(sqlite_site, assigning_authority="HOSP") as send:
        send(merge("OLD^^^&1.2.3&ISO", "NEW^^^&1.2.3&ISO"))
    assert sqlite_site.study(header)["patient_id"] == "OLD"
    sqlite_site.do("patients", "erase", "NEW", "--yes")
    assert sqlite_site.count("corrections") == 0


def test_an_untidy_merge_still_joins_the_histories(sqlite_site):
    sqlite_site.visit("OLD", "20250101", left=SCARRED)
    new = sqlite_site.visit("NEW", issuer="HOSP")
    message = merge("OLD^^^HOSP^PI~9^^^NHS^NH", "NEW^^^HOSP^MR~9^^^NHS^NH", name="Müller")
    with feed(sqlite_site, assigning_authority="HOSP") as send:
        assert send(message.encode("latin-1")) == "AA"
    assert sqlite_site.eyes(new)["L"] == "undetermined"


def test_another_address_is_cut_off(sqlite_site):
    with (
        feed(sqlite_site, allowed_addresses=["127.0.0.2"]),
        socket.create_connection(("127.0.0.1", sqlite_site.settings.adt.port), PATIENCE) as raw,
    ):
        assert raw.recv(1) == b""
    assert sqlite_site.count("corrections") == 0


def test_a_reused_control_id_with_other_content_is_no_resend(site):
    header, there = site.visit("OLD"), merge(event="A47")
    with feed(site) as send:
        send(there), send(merge("NEW^^^HOSP^MR", "OLD^^^HOSP^MR", "A47"))
        assert (send(there), site.study(header)["patient_id"]) == ("AA", "OLD")
        send(there.replace("20260301", "20260302", 1))
    assert site.study(header)["patient_id"] == "NEW"


def test_a_resend_with_a_new_time_does_not_overrule_an_undo(sqlite_site):
    site, header = sqlite_site, sqlite_site.visit("OLD")
    with feed(site) as send:
        send(merge()), site.do("corrections", "undo", 1)
        assert send(merge().replace("20260301", "20260302", 1).replace("\r", "\r\n")) == "AA"
    assert site.study(header)["patient_id"] == "OLD"


def test_a_refusal_is_a_problem_until_the_message_is_accepted_or_dismissed(site):
    with feed(site) as send:
        stranger = merge(sender="EPR", number=7)
        assert [send(stranger), send(stranger), send("no HL7")] == ["AR", "AR", "AE"]
    site.advance(days=10)
    assert [problem.kind for problem in site.problems()] == ["message_refused"] * 2
    listed = site.do("messages", "list", "--format", "json").json
    assert [(row["sender"], row["control_id"], row["event"]) for row in listed] == [
        ("EPR", "7", "A40"),
        ("", "", ""),
    ]
    with feed(site, allowed_senders=["EPR"]) as send:
        assert (send(stranger), len(site.problems())) == ("AA", 1)
    assert [site.run("messages", "dismiss", *numbers).code for numbers in ([], [99])] == [2, 2]
    site.do("messages", "dismiss", listed[1]["number"])
    assert (site.problems(), len(site.audit("message_dismissed"))) == ([], 1)


STRANGER = {"patient_name": "Roe^Richard", "birth_date": "19450607", "sex": "M"}
SECOND_GROUP = "PID|2||NEW2^^^HOSP^MR||Doe^Jane||19600102|F\rMRG|OLD2^^^HOSP^MR\r"
MERGES = {
    **{event: merge(event=event) for event in ("A18", "A30", "A34", "A36", "A39", "A40", "A47")},
    "the event only in EVN": merge().replace("ADT^A40", "ADT"),
    "external IDs": merge("|||OLD", event="A39").replace("||NEW^^^HOSP^MR|", "|NEW||"),
    "the old ID after the new": merge(new="NEW^^^HOSP^MR~OLD^^^HOSP^MR"),
    "the old ID before the new": merge(new="OLD^^^HOSP^MR~NEW^^^HOSP^MR"),
    "the old ID as another type": merge(new="NEW^^^HOSP^MR~OLD^^^HOSP^PI"),
    "two old IDs": merge("OLD2^^^HOSP^MR~OLD^^^HOSP^MR"),
    "two MRG for one PID": merge("OLD2^^^HOSP^MR") + "MRG|OLD^^^HOSP^MR\r",
    "two groups": merge().replace("PID|1", SECOND_GROUP + "PID|1"),
    "an account too": merge("OLD^^^HOSP^MR||77", event="A36"),
    "no authority or type": merge("OLD", "NEW"),
    "a byte-order mark": "\ufeff" + merge(),
    "line feeds": merge().replace("\r", "\n"),
    "a time of birth": merge().replace("19600102", "196001020830+0100"),
    "other delimiters": merge().translate(str.maketrans("|^~", "!*$")),
    "a truncation character": merge().replace("&|", "&#|"),
}


@pytest.mark.parametrize("message", MERGES.values(), ids=MERGES)
def test_a_merge_in_any_form_keeps_a_treated_eye_from_being_cleared(sqlite_site, message):
    site, old = sqlite_site, sqlite_site.visit("OLD", "20250101", left=SCARRED)
    with feed(site) as send:
        assert send(message) == "AA"
    assert (site.study(old)["patient_id"], site.problems()) == ("NEW", [])
    assert site.eyes(site.visit("NEW")) == {"R": "absent", "L": "undetermined"}


@pytest.mark.parametrize("new", ["100^^^HOSP^MR", "100^^^HOSP^MR~4712^^^HOSP^PI"])
@pytest.mark.parametrize("stranger", [STRANGER, {"patient_name": "", "birth_date": "", "sex": ""}])
def test_a_number_of_another_type_moves_no_stranger(sqlite_site, new, stranger):
    site = sqlite_site
    patient, earlier = site.visit("200"), site.visit("4711", "20250101", **stranger)
    with feed(site) as send:
        assert send(merge("200^^^HOSP^MR~4711^^^HOSP^PI", new)) == "AA"
    visits = patient, earlier, site.visit("4711", **stranger)
    assert [site.study(each)["patient_id"] for each in visits] == ["100", "4711", "4711"]


REFUSED = [
    *(
        (merge(event=event), "AE", "its event is not a patient merge")
        for event in ("A08", "A35", "A41", "A42", "A43", "A44", "A45", "Z99")
    ),
    (merge(new="OLD^^^HOSP^MR~NEW^^^HOSP^MR", event="A31"), "AE", "is not a patient merge"),
    (merge().replace("ADT^A40", "ORU^R01"), "AE", "is not a patient merge"),
    (merge().replace("|P|", "|T|"), "AA", "for training"),
    (merge(sender="STRANGER"), "AR", "adt.allowed_senders"),
    (merge(new="UNKNOWN^^^HOSP^MR"), "AE", "placeholder_ids"),
    (merge(new="OLD^^^HOSP^MR"), "AE", "the same patient ID"),
    (merge(new="A^^^HOSP^MR~B^^^HOSP^MR"), "AE", "no single ID"),
    (merge(old="4711^^^HOSP^PI"), "AE", "adt.identifier_type"),
    (merge(old="OLD^^^ED^MR"), "AE", "several authorities"),
    (merge() + SECOND_GROUP.replace("NEW2", "UNKNOWN"), "AE", "placeholder_ids"),
    (merge(old=""), "AE", "names no patient"),
    (merge().partition("MRG")[0], "AE", "one after each PID"),
    (merge().replace("PID|", "ZID|"), "AE", "no PID segment"),
    (merge() + SECOND_GROUP.replace("NEW2", ""), "AE", "names no patient"),
    (merge() + merge(event="A44"), "AE", "several messages"),
    *(
        (merge(new=new), "AE", "DICOM cannot hold")
        for new in ("N" * 65, "A\\E\\B", "A\\B", "A\\X00\\B", "A\tB", "NEW^^^" + "H" * 65)
    ),
    (merge(old="OLD\\1"), "AE", "DICOM cannot hold"),
    (merge(old="OLD&1"), "AE", "not escaped"),
    (merge(old="MÜ^^^HOSP^MR").encode("latin-1"), "AE", "MSH-18"),
    (merge(old="~".join(map(str, range(21)))), "AE", "more than 20 identifiers"),
    (merge() + "NTE|" + "x" * 900_000, "AE", "larger than 256 KiB"),
    (merge() + "NTE" + "|^~&" * 62_000, "AE", "delimiters"),
    ("no HL7", "AE", "not an HL7 message"),
    ("", "AE", "not an HL7 message"),
]


def test_a_message_that_is_not_applied_changes_nothing_and_is_a_problem(site):
    site.visit("OLD")
    with feed(site) as send:
        for number, (message, code, reason) in enumerate(REFUSED):
            assert send(message) == code, number
            [problem] = site.problems()
            assert (problem.kind, reason in problem.detail) == ("message_refused", True), number
            assert "OLD" not in str(site.sql("SELECT * FROM feed_messages"))
            with site.database.write() as tx:
                feed_messages.dismiss(tx, [each.id for each in feed_messages.refused(tx)], "admin")
    assert site.count("corrections") == 0


def test_a_message_that_changes_no_patient_id_is_accepted_and_dropped(sqlite_site):
    sqlite_site.visit("OLD")
    update = merge(event="A08").partition("MRG")[0]
    with feed(sqlite_site) as send:
        for message in [
            update,
            update + "MRG|\r",
            update + "NTE|" + "x" * 300_000,
            merge("OLD^^^HOSP^MR||77", "OLD^^^HOSP^MR", "A41"),
            merge("OLD||||5", "OLD^^^HOSP^MR~9^^^NHS^NH", "A42"),
            merge("OLD^^^HOSP^MR||77", "OLD^^^HOSP^MR", "A36"),
        ]:
            assert send(message) == "AA"
    assert (sqlite_site.count("corrections"), sqlite_site.problems()) == (0, [])


@pytest.mark.parametrize(
    ("asked", "codes"),
    [("AL|NE", "CA CE CR"), ("AL|AL", "CA CE CR"), ("NE|AL", "AA AE AR"), ("|", "AA AE AR")],
)
def test_enhanced_mode_gets_commit_acknowledgements(sqlite_site, asked, codes):
    messages = merge(), merge(old=""), merge(sender="STRANGER")
    with feed(sqlite_site) as send:
        answers = [send(each.replace("2.5.1", f"2.5.1|||{asked}")) for each in messages]
    assert (answers, sqlite_site.count("corrections") > 0) == (codes.split(), True)


@pytest.mark.parametrize(("images", "in_feed"), [("", "000"), ("000", "")])
@pytest.mark.parametrize("merge_comes", [0, 1, 2])
def test_leading_zeros_lose_no_history(sqlite_site, images, in_feed, merge_comes):
    site, visits = sqlite_site, []
    with feed(site) as send:
        steps = [
            lambda: site.visit(f"{images}7701", "20250101", left=SCARRED),
            lambda: visits.append(site.visit(f"{images}7702")),
        ]
        message = merge(f"{in_feed}7701^^^HOSP^MR", f"{in_feed}7702^^^HOSP^MR")
        steps.insert(merge_comes, lambda: send(message))
        for step in steps:
            step()
    assert site.eyes(visits[0])["L"] == "undetermined"


@pytest.mark.parametrize("contradicted", ["OLD", "NEW"])
def test_a_merge_that_contradicts_either_patient_waits_for_a_person(site, contradicted):
    header = site.visit(contradicted, **STRANGER)
    with feed(site) as send:
        assert [send(merge()), send(merge())] == ["AA", "AA"]
    site.advance(days=10)
    assert site.study(header)["patient_id"] == contradicted
    assert [problem.kind for problem in site.problems()] == ["merge_waiting"]


def test_a_stranger_does_not_follow_a_corrected_id(sqlite_site):
    with feed(sqlite_site) as send:
        assert send(merge(event="A47")) == "AA"
    visits = sqlite_site.visit("OLD", **STRANGER), sqlite_site.visit("OLD")
    assert [sqlite_site.study(each)["patient_id"] for each in visits] == ["OLD", "NEW"]


@pytest.mark.parametrize(
    ("identifier_type", "filed_under", "problems"),
    [("MR", "4711", ["merge_waiting"]), ("pi", "4712", [])],
)
def test_images_that_bear_another_type_of_id_keep_their_history(
    sqlite_site, identifier_type, filed_under, problems
):
    site, old = sqlite_site, sqlite_site.visit("4711", "20250101", left=SCARRED)
    with feed(site, identifier_type=identifier_type) as send:
        send(merge("200^^^HOSP^MR~4711^^^HOSP^PI", "100^^^HOSP^MR~4712^^^HOSP^PI"))
    assert [problem.kind for problem in site.problems()] == problems
    assert site.study(old)["patient_id"] == filed_under
    assert site.eyes(site.visit("4712"))["L"] == "undetermined"


def test_the_site_may_know_its_authority_by_its_oid(sqlite_site):
    header = sqlite_site.visit("OLD")
    with feed(sqlite_site, assigning_authority="1.2.3") as send:
        send(merge("OLD^^^HOSP&1.2.3&ISO", "NEW^^^HOSP&1.2.3&ISO~9^^^NHS"))
    assert sqlite_site.study(header)["patient_id"] == "NEW"
