"""The audit trail. Details hold UIDs, numbers and our own words, never a patient's identity."""

from enum import StrEnum

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import audit_events

NODE = "node"  # the actor when no person is behind an event


class Action(StrEnum):
    """What an event of the audit trail records."""

    OBJECT_RECEIVED = "object_received"
    OBJECT_REFUSED = "object_refused"
    OBJECT_RESTORED = "object_restored"
    MESSAGE_REFUSED = "message_refused"
    MESSAGE_DISMISSED = "message_dismissed"
    STUDY_HELD = "study_held"
    STUDY_RESOLVED = "study_resolved"
    REPORT_CREATED = "report_created"
    DELIVERED = "delivered"
    DELIVERY_REFUSED = "delivery_refused"
    DELIVERY_CANCELLED = "delivery_cancelled"
    COMMITTED = "committed"
    RESEND_REQUESTED = "resend_requested"
    DESTINATION_CHECKED = "destination_checked"
    DESTINATION_DOWN = "destination_down"
    DESTINATION_BACK = "destination_back"
    SETTINGS_APPLIED = "settings_applied"
    LIMITS_SET = "limits_set"
    SITE_REPORT_REQUESTED = "site_report_requested"
    SITE_REPORT_MADE = "site_report_made"
    MODEL_ACTIVATED = "model_activated"
    EVIDENCE_ACCEPTED = "evidence_accepted"
    EVIDENCE_OVERRIDDEN = "evidence_overridden"
    MODEL_ADDED = "model_added"
    MODEL_SHADOWED = "model_shadowed"
    MODEL_ROLLED_BACK = "model_rolled_back"
    RESCORING_STARTED = "rescoring_started"
    RESCORING_APPROVED = "rescoring_approved"
    RESCORING_STOPPED = "rescoring_stopped"
    RULES_APPLIED = "rules_applied"
    REVIEWED = "reviewed"
    SAMPLE_DRAWN = "sample_drawn"
    VIEWED_MASKED = "viewed_masked"
    READ_MASKED = "read_masked"
    CORRECTED = "corrected"
    CORRECTION_UNDONE = "correction_undone"
    BACKFILLED = "backfilled"
    RECONCILED = "reconciled"
    FETCH_GIVEN_UP = "fetch_given_up"
    PIXELS_REMOVED = "pixels_removed"
    PATIENT_ERASED = "patient_erased"
    ERASURE_FINISHED = "erasure_finished"
    MISROUTED = "misrouted"
    RECALLED = "recalled"
    DATASET_EXPORTED = "dataset_exported"
    GRADES_IMPORTED = "grades_imported"
    GRADES_UNDONE = "grades_undone"
    TEST_SET_LOCKED = "test_set_locked"
    TEST_SET_UNLOCKED = "test_set_unlocked"
    VIEWED = "viewed"
    LISTED = "listed"
    LOGGED_IN = "logged_in"
    LOGGED_OUT = "logged_out"
    LOGIN_FAILED = "login_failed"
    USER_CHANGED = "user_changed"
    TOKEN_CHANGED = "token_changed"
    BACKED_UP = "backed_up"
    RESTORED = "restored"
    RELEASED = "released"
    PROCESS_DIED = "process_died"


def record(
    tx: Transaction,
    action: Action,
    study_id: int | None = None,
    actor: str = NODE,
    **details: object,
) -> None:
    tx.insert(
        audit_events, at=tx.now, actor=actor, action=action, study_id=study_id, details=details
    )
