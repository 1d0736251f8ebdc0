"""The words stored in state columns."""

from enum import IntEnum, StrEnum


class StudyState(StrEnum):
    IN_PROGRESS = "in_progress"  # its inputs have changed since it was last triaged
    REPORTED = "reported"
    NO_PHOTOGRAPHS = "no_photographs"
    HELD = "held"
    ERASING = "erasing"  # the only state in which its history may be deleted


class Origin(StrEnum):
    LIVE = "live"
    SILENT = "silent"
    BACKFILL = "backfill"


class ReceiptState(StrEnum):
    CURRENT = "current"
    SUPERSEDED = "superseded"  # another receipt of the same image stands for it
    SET_ASIDE = "set_aside"  # a person took it out of its study


class OutboxState(StrEnum):
    PENDING = "pending"
    COMMITTING = "committing"  # stored, and waiting for storage commitment
    DELIVERED = "delivered"
    REFUSED = "refused"
    SUPERSEDED = "superseded"
    CANCELLED = "cancelled"


class Delivery(StrEnum):
    """A study's latest report, over all its destinations."""

    PENDING = "pending"
    DELIVERED = "delivered"
    REFUSED = "refused"
    HELD = "held"
    NOT_SENT = "not_sent"


class Priority(IntEnum):
    LIVE = 0
    BACKGROUND = 10
