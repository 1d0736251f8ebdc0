"""What became of an attempt to send an object."""

from dataclasses import dataclass
from enum import StrEnum

from laserscar_pacs.dicom.network.causes import explain_status


class Outcome(StrEnum):
    STORED = "stored"
    RETRY = "retry"
    REFUSED = "refused"  # sending the same again will not help
    CLASS_REFUSED = "class_refused"  # the peer is up, and may take another SOP class


@dataclass(frozen=True)
class SendResult:
    outcome: Outcome
    detail: str  # one line for an administrator, never in the peer's words


def judge_status(status: int) -> SendResult:
    """For a C-STORE status, or the failure reason of STOW-RS, which uses the same codes."""
    if status in (0x0000, 0x0001, 0x0107, 0x0116) or status >> 12 == 0xB:
        outcome = Outcome.STORED
    elif status in (0x0110, 0x0124, 0x0213) or status >> 8 == 0xA7:
        outcome = Outcome.RETRY
    elif status in (0x0118, 0x0122) or status >> 8 == 0xA8:  # A800 is DCMTK's word for 0122
        outcome = Outcome.CLASS_REFUSED
    else:
        outcome = Outcome.REFUSED
    return SendResult(outcome, explain_status(status))
