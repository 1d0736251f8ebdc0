"""The conformance statement says what the code does. Its tables of UIDs are generated."""

import re
from pathlib import Path

from laserscar_pacs.config import ListenerSettings
from laserscar_pacs.destinations import stow
from laserscar_pacs.destinations.cstore import result_of_status
from laserscar_pacs.dicom.network import causes, messages, services, slots, wire
from laserscar_pacs.dicom.network.commitment import PROCESSING_FAILURE
from laserscar_pacs.dicom.network.negotiation import rejection
from laserscar_pacs.net import spool

STATEMENT = (Path(__file__).parents[2] / "docs/reference/conformance.md").read_text()
DEFAULTS = ListenerSettings()


def table(heading):
    section = re.split(r"^#+ ", STATEMENT.split(f"# {heading}\n")[1], flags=re.MULTILINE)[0]
    rows = [line for line in section.replace("`", "").splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows[2:]]


def test_identity():
    assert [value for _, value in table("Identity")] == [
        DEFAULTS.ae_title,
        str(DEFAULTS.port),
        wire.APPLICATION_CONTEXT,
        messages.IMPLEMENTATION_UID,
        messages.IMPLEMENTATION_NAME,
    ]


def test_rejections():
    assert table("Who may call") == [
        [words, *map(str, rejection(cause)[-3:])]
        for cause, words in causes.REJECTIONS.items()
        if cause != causes.CONGESTED  # only heard, never said
    ]


def test_statuses_answered():
    assert [int(row[0], 16) for row in table("Statuses that the node answers")] == [
        services.SUCCESS,
        spool.OUT_OF_RESOURCES,
        spool.CANNOT_UNDERSTAND,
        spool.TOO_LARGE,
        services.UNRECOGNISED_OPERATION,
        PROCESSING_FAILURE,
        services.INVALID_ARGUMENT,
    ]


def test_limits():
    assert [float(row[1]) for row in table("Limits")] == [
        DEFAULTS.max_object_megabytes,
        services.MAX_EXCESS_MEGABYTES,
        spool.RESERVE_MEGABYTES,
        spool.RESERVE_SHARE * 100,
        wire.MAX_PDU_BYTES,
        wire.MAX_NEGOTIATION_BYTES,
        DEFAULTS.timeout_seconds,
        DEFAULTS.max_associations,
        slots.QUIET_SECONDS,
        slots.WAIT_SECONDS,
        slots.MAX_UNASSOCIATED,
    ]


def test_the_outcome_of_every_status():
    rules = [
        (re.compile(codes.replace("any other", "xxxx").replace("x", ".").replace(" ", "|")), name)
        for codes, name, _ in table("What a C-STORE status leads to")
    ]
    for status in range(1 << 16):
        stated = next(name for codes, name in rules if codes.fullmatch(f"{status:04X}"))
        assert result_of_status(status).outcome == stated, f"{status:04X}"


def test_http_refusals():
    assert [", ".join(map(str, stow.REFUSALS)), "refused"] in table("STOW-RS")
