import socket
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path

import hl7
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from laserscar_pacs.config import Destination, Settings
from laserscar_pacs.destinations.protocol import SendOutcome
from laserscar_pacs.destinations.sender import send, sender_for
from laserscar_pacs.hl7v2 import mllp
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.delivery.deliver import MOST_DECLINES, deliver
from laserscar_pacs.jobs.node import open_node
from laserscar_pacs.jobs.pipeline.report import report_ready_studies
from laserscar_pacs.net.tls import server_context
from tests.support.certificates import Authority
from tests.support.command import laserscar
from tests.support.site import SCARRED, photograph, study
from tests.support.systems import Engine, merge_message

ACK_HEADER = "MSH|^~\\&|ENGINE||||20260301||ACK|1|P|2.5.1\r"


@pytest.fixture
def engine(sqlite_site):
    with Engine() as engine:
        sqlite_site.send_to(engine)
        yield engine


def results(text):
    """OBR-25, and each coded OBX's side, value and status. The message must be valid."""
    assert parse_message(text, VALIDATION_LEVEL.STRICT).validate()
    message = hl7.parse(text)
    coded = [each for each in message.segments("OBX") if str(each[2]) == "CE"]
    return message["OBR.F25"], [
        (str(each[4]), (str(each[5]) + "^").split("^")[1], str(each[11])) for each in coded
    ]


def test_a_result_its_correction_and_its_withdrawal(sqlite_site, engine):
    site, header = sqlite_site, study(issuer="HOSP")
    site.settle(photograph(header, "R"), unplaced := photograph(header, "U"))
    site.do("studies", "set-side", unplaced.SOPInstanceUID, "L")
    site.settle(photograph(header, "L", SCARRED))
    site.do("studies", "withdraw", header.study_instance_uid)
    first, moved, scarred, withdrawn = map(results, engine.received)
    assert first == (
        "F",
        [
            ("R", "Absent", "F"),
            ("L", "Eye not imaged", "F"),
            ("U", "Absent", "F"),
            ("", "Diabetic retinopathy grading", "F"),
        ],
    )
    assert (moved[0], moved[1][1:3]) == ("C", [("L", "Absent", "C"), ("U", "", "D")])
    assert scarred[1][1::2] == [("L", "Present", "C"), ("", "Stability check", "C")]
    assert withdrawn[1] == [*((side, "", "W") for side in "RLU"), ("", "Manual review", "C")]
    message = hl7.parse(engine.received[-1])
    assert (message["PID.F3"], message["PID.F3.R1.C4"]) == ("P1", "HOSP")
    assert message["OBR.F18"] == header.accession_number
    assert len({hl7.parse(each)["OBR.F3"] for each in engine.received}) == 1
    assert "is withdrawn" in str(message) and f"|{header.study_instance_uid}|" in str(message)
    assert (site.study(header)["delivery"], site.problems()) == ("delivered", [])


def test_delimiters_accents_and_other_scripts_arrive_whole(sqlite_site, engine):
    sqlite_site.visit("A|B^C~D&E", patient_name="O|Néil&~^Zoë^^Dr=山田^花子")
    [text] = engine.received
    results(text)
    message = hl7.parse(text)
    assert message["PID.F3"] == "A|B^C~D&E"
    names = [message[f"PID.F5.R{r}.C{c}"] for r, c in [(1, 1), (1, 2), (1, 5), (2, 1)]]
    assert (names, message["MSH.F18"]) == (["O|Néil&~", "Zoë", "Dr", "山田"], "UNICODE UTF-8")


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ("MSA|CA|{id}", "delivered"),
        ("MSA|AE|{id}", "pending"),
        ("MSA|AR|{id}\rERR|||200^Unsupported message type|E", "pending"),
        ("MSA|XX|{id}", "pending"),
        ("MSA|AA|", "pending"),
        ("MSA|AA|another", "pending"),
        ("NTE|1", "pending"),
    ],
)
def test_only_a_positive_acknowledgement_of_that_message_delivers(
    sqlite_site, engine, answer, state
):
    site, accept = sqlite_site, engine.answer
    engine.answer = lambda message: ACK_HEADER + answer.format(id=message["MSH.F10"])
    site.settle(photograph(study(), "R"))
    assert site.sql("SELECT state FROM outbox") == [(state,)]
    assert bool(site.problems()) == (state != "delivered")
    engine.answer = accept
    site.settle()
    assert engine.received == engine.received[:1] * (2 if state == "pending" else 1)


@pytest.mark.parametrize("answer", ["no HL7", "x" * 300_000], ids=["junk", "too long"])
def test_an_answer_that_is_no_acknowledgement_is_retried(sqlite_site, engine, answer):
    engine.answer = lambda _: answer
    sqlite_site.settle(photograph(study(), "R"))
    assert [problem.kind for problem in sqlite_site.problems()] == ["delivery_failing"]


def test_it_goes_over_tls_and_not_in_silent_mode(sqlite_site, tmp_path):
    site, authority = sqlite_site, Authority(tmp_path / "tls")
    with Engine(server_context(authority.listener_tls(mutual=True))) as engine:
        site.send_to(engine, tls=authority.destination_tls(mutual=True))
        assert sender_for(site.settings.destinations[0], "NODE").check()
        site.visit("P1")
        site.restart(mode="silent")
        site.visit("P2")
    assert [hl7.parse(each)["PID.F3"] for each in engine.received] == ["P1"]


def test_no_name_deletes_none_and_no_id_is_refused(sqlite_site, engine):
    sqlite_site.visit(patient_name=""), sqlite_site.visit("UNKNOWN")
    [text] = engine.received
    results(text)
    assert str(hl7.parse(text).segment("PID")[5]) == "^^^^^^U"
    assert "no patient ID" in sqlite_site.problems()[0].detail


def test_a_result_under_the_wrong_patient_is_a_problem(sqlite_site, engine):
    site, uid = sqlite_site, sqlite_site.visit("P1").study_instance_uid
    site.do("patients", "merge", "P1", "P2", "--name", "Doe^Jane")
    assert site.problems() == []
    site.do("studies", "move", uid, "P3", "--name", "Roe^Rita")
    [problem] = site.problems()
    assert "2 results under the wrong patient" in problem.detail
    site.do("studies", "recalled", uid)
    assert (site.problems(), hl7.parse(engine.received[-1])["PID.F3"]) == ([], "P3")


@pytest.mark.parametrize(
    "answer", ["MSA|AE|{id}", "MSA|AR|{id}", "MSA|CR|{id}\rERR|||207^Internal error|E", "MSA|AR|"]
)
def test_a_negative_answer_is_tried_a_few_times_and_then_refused(sqlite_site, engine, answer):
    site, header = sqlite_site, study()
    engine.answer = lambda message: ACK_HEADER + answer.format(id=message["MSH.F10"])
    site.settle(photograph(header, "R"))
    for _ in range(MOST_DECLINES + 2):
        site.advance(hours=1), site.deliver()
    assert engine.received == engine.received[:1] * MOST_DECLINES
    assert site.study(header)["delivery"] == "refused"
    assert f"HL7 acknowledgement {answer[4:6]}" in site.problems()[0].detail


WAIT_FOR_HALF_CLOSE, STAY_OPEN = "wait for the node to end its side", "stay open"


@contextmanager
def receiver_that_does(*steps, tls=None):
    def converse():
        plain = server.accept()[0]
        with tls.wrap_socket(plain, server_side=True) if tls else plain as connection:
            next(mllp.read(connection))
            for step in steps:
                if step == WAIT_FOR_HALF_CLOSE:
                    socket.socket.recv(connection, 1)
                elif step == STAY_OPEN:
                    sent.wait()
                else:
                    mllp.write(connection, f"{ACK_HEADER}MSA|{step}".encode())

    sent = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=converse)).start()
        try:
            yield server.getsockname()[1]
        finally:
            sent.set()
            thread.join()


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        (["CA|1", "AE|1", STAY_OPEN], SendOutcome.DECLINED),
        (["CA|1", "CA|1", "AR|1"], SendOutcome.DECLINED),
        (["CA|1", WAIT_FOR_HALF_CLOSE, "AE|1"], SendOutcome.DECLINED),
        (["CA|1", "AE|2"], SendOutcome.RETRY),
        (["CA|1", STAY_OPEN], SendOutcome.RETRY),
        (["CA|1", "AA|1", STAY_OPEN], SendOutcome.STORED),
        (["CA|1"], SendOutcome.STORED),
        (["CA|1", WAIT_FOR_HALF_CLOSE], SendOutcome.STORED),
        ([], SendOutcome.RETRY),
    ],
)
def test_the_application_has_the_last_word_after_a_commit_acknowledgement(
    steps, outcome, secure, tmp_path
):
    authority = Authority(tmp_path) if secure else None
    tls = authority and server_context(authority.listener_tls())
    with receiver_that_does(*steps, tls=tls) as port:
        options = {"port": port, "tls": authority and authority.destination_tls()}
        to = Destination(name="hl7", kind="hl7", host="127.0.0.1", timeout_seconds=3, **options)
        assert send(to, "NODE", merge_message(number=1).encode()).outcome is outcome


def test_studies_that_share_an_accession_number_are_filed_apart(sqlite_site, engine):
    sqlite_site.visit(accession_number="A1", left=SCARRED)
    sqlite_site.visit(accession_number="A1", day="20250301")
    messages = list(map(hl7.parse, engine.received))
    assert [each["OBR.F18"] for each in messages] == ["A1", "A1"]
    assert len({each["OBR.F3"][:22] for each in messages}) == 2


def test_a_study_that_an_earlier_release_sent_keeps_its_filler_number(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.2.0.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    env = {"LASERSCAR_DATA_DIR": str(tmp_path / "sqlite")}
    assert laserscar("db", "upgrade", env=env).code == 0
    [sent] = laserscar("results", "--patient", "MESSAGES", "--format", "json", env=env).json
    with Engine() as engine:
        settings = Settings(data_dir=tmp_path / "sqlite", destinations=[engine.destination()])
        with open_node(settings) as node:
            correct.withdraw(node, sent["study_instance_uid"], "admin")
            report_ready_studies(node), deliver(node, engine.destination())
    [revision] = [each for each in map(hl7.parse, engine.received) if each["PID.F3"] == "MESSAGES"]
    assert (revision["OBR.F3"], revision["OBR.F25"]) == ("A-MESSAGES", "C")
