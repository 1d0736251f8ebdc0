"""The first schema."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "audit_events",
        sa.Column("id", KEY, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("study_id", KEY, nullable=True),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audit_events_action_at"), "audit_events", ["action", "at"])
    op.create_index(op.f("ix_audit_events_study_id"), "audit_events", ["study_id"])
    op.create_table(
        "backfill_studies",
        sa.Column("study_instance_uid", sa.Text(), nullable=False),
        sa.Column("sends", sa.Boolean(), nullable=False),
        sa.Column("asked_at", TIME, nullable=False),
        sa.Column("fetched_at", TIME, nullable=True),
        sa.PrimaryKeyConstraint("study_instance_uid"),
    )
    op.create_table(
        "doomed_files",
        sa.Column("path", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("path"),
    )
    op.create_table(
        "heartbeats",
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.Column("notice", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("process", "host", "pid"),
    )
    op.create_table(
        "models",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("absent_below", sa.Double(), nullable=False),
        sa.Column("present_from", sa.Double(), nullable=False),
        sa.Column("added_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_table(
        "site",
        sa.Column("device_uid", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("device_uid"),
    )
    op.create_table(
        "model_changes",
        sa.Column("id", KEY, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=True),
        sa.Column("is_rollback", sa.Boolean(), nullable=False),
        sa.Column("changed_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "rescoring_runs",
        sa.Column("id", KEY, nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("night", sa.Date(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("filters", sa.JSON(), nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("window_ends_at", TIME, nullable=True),
        sa.Column("finished_at", TIME, nullable=True),
        sa.Column("reached_day", sa.Date(), nullable=True),
        sa.Column("reached_id", KEY, nullable=True),
        sa.Column("reached_the_end", sa.Boolean(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("night"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_rescoring_runs_state"), "rescoring_runs", ["state"])
    op.create_table(
        "studies",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_instance_uid", sa.Text(), nullable=False),
        sa.Column("header", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("accession_number", sa.Text(), nullable=False),
        sa.Column("study_date", sa.Date(), nullable=True),
        sa.Column("study_time", sa.Text(), nullable=False),
        sa.Column("photographed_on", sa.Date(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("sends", sa.Boolean(), nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("state_since", TIME, nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("retry_at", TIME, nullable=True),
        sa.Column("first_received_at", TIME, nullable=False),
        sa.Column("last_received_at", TIME, nullable=False),
        sa.Column("pathway", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=True),
        sa.Column("reported_at", TIME, nullable=True),
        sa.Column("delivery", sa.Text(), nullable=True),
        sa.Column("first_pathway_sent", sa.Text(), nullable=True),
        sa.Column("turnaround_seconds", sa.Double(), nullable=True),
        sa.Column("awaits_review", sa.Boolean(), nullable=False),
        sa.Column("only_rescored", sa.Boolean(), nullable=False),
        sa.Column("unrevised_findings", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("study_instance_uid"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_studies_accession_number"), "studies", ["accession_number"])
    op.create_index(op.f("ix_studies_patient_id"), "studies", ["patient_id"])
    op.create_index(op.f("ix_studies_photographed_on_id"), "studies", ["photographed_on", "id"])
    op.create_index(
        op.f("ix_studies_state_last_received_at"), "studies", ["state", "last_received_at"]
    )
    op.create_index(op.f("ix_studies_study_date"), "studies", ["study_date"])
    op.create_table(
        "corrections",
        sa.Column("id", KEY, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("made_at", TIME, nullable=False),
        sa.Column("undone_at", TIME, nullable=True),
        sa.Column("study_id", KEY, nullable=True),
        sa.Column("source_id", sa.Text(), nullable=True),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("target_id", sa.Text(), nullable=True),
        sa.Column("target", sa.Text(), nullable=True),
        sa.Column("sop_instance_uid", sa.Text(), nullable=True),
        sa.Column("laterality", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_corrections_source_id"), "corrections", ["source_id"])
    op.create_index(op.f("ix_corrections_study_id"), "corrections", ["study_id"])
    op.create_index(op.f("ix_corrections_target_id"), "corrections", ["target_id"])
    op.create_table(
        "reports",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("pathway", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("study_id", "revision"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "rescoring_items",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("run_id", KEY, nullable=False),
        sa.Column("changed", sa.Boolean(), nullable=False),
        sa.Column("scores_before", sa.Integer(), nullable=False),
        sa.Column("pathway_before", sa.Text(), nullable=True),
        sa.Column("pathway_after", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["rescoring_runs.id"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("study_id"),
    )
    op.create_index(
        op.f("ix_rescoring_items_run_id_changed"), "rescoring_items", ["run_id", "changed"]
    )
    op.create_table(
        "reviews",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("reviewer", sa.Text(), nullable=False),
        sa.Column("reviewed_at", TIME, nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("of_whole_eye", sa.Boolean(), nullable=False),
        sa.Column("images", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_reviews_study_id"), "reviews", ["study_id"])
    op.create_table(
        "standing_eyes",
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("model_verdict", sa.Text(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("study_id", "laterality"),
    )
    op.create_table(
        "objects",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("report_id", KEY, nullable=True),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("series_instance_uid", sa.Text(), nullable=False),
        sa.Column("transfer_syntax_uid", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("deleted_at", TIME, nullable=True),
        sa.Column("content", sa.LargeBinary(), nullable=True),
        sa.CheckConstraint(
            "(path IS NULL) <> (content IS NULL)", name=op.f("ck_objects_file_or_content")
        ),
        sa.ForeignKeyConstraint(["report_id"], ["reports.id"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("path"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_objects_report_id"), "objects", ["report_id"])
    op.create_index(op.f("ix_objects_sop_instance_uid"), "objects", ["sop_instance_uid"])
    op.create_index(op.f("ix_objects_study_id"), "objects", ["study_id"])
    op.create_table(
        "treated_eyes",
        sa.Column("id", KEY, nullable=False),
        sa.Column("correction_id", KEY, nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Text(), nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("treated_on", sa.Date(), nullable=True),
        sa.ForeignKeyConstraint(["correction_id"], ["corrections.id"]),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_treated_eyes_correction_id"), "treated_eyes", ["correction_id"])
    op.create_index(op.f("ix_treated_eyes_patient_id"), "treated_eyes", ["patient_id"])
    op.create_table(
        "outbox",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("report_id", KEY, nullable=True),
        sa.Column("object_id", KEY, nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("queued_at", TIME, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("delivered_at", TIME, nullable=True),
        sa.Column("committed_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["object_id"], ["objects.id"]),
        sa.ForeignKeyConstraint(["report_id"], ["reports.id"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_outbox_lease_token"), "outbox", ["lease_token"])
    op.create_index(op.f("ix_outbox_object_id"), "outbox", ["object_id"])
    op.create_index(op.f("ix_outbox_report_id"), "outbox", ["report_id"])
    op.create_index(
        op.f("ix_outbox_state_destination_due_at"), "outbox", ["state", "destination", "due_at"]
    )
    op.create_index(op.f("ix_outbox_study_id"), "outbox", ["study_id"])
    op.create_table(
        "queue",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("object_id", KEY, nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("queued_at", TIME, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("suspect", sa.Boolean(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.ForeignKeyConstraint(["object_id"], ["objects.id"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("object_id", "model_hash"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_queue_lease_token"), "queue", ["lease_token"])
    op.create_index(op.f("ix_queue_priority_id"), "queue", ["priority", "id"])
    op.create_index(op.f("ix_queue_study_id"), "queue", ["study_id"])
    op.create_table(
        "receipts",
        sa.Column("object_id", KEY, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("corrects", sa.Boolean(), nullable=False),
        sa.Column("dataset_sha256", sa.Text(), nullable=False),
        sa.Column("pixels_sha256", sa.Text(), nullable=False),
        sa.Column("header", sa.Text(), nullable=False),
        sa.Column("sent_patient_id", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("skip_reason", sa.Text(), nullable=True),
        sa.Column("may_be_document", sa.Boolean(), nullable=False),
        sa.Column("calling_ae", sa.Text(), nullable=False),
        sa.Column("camera", sa.Text(), nullable=False),
        sa.Column("camera_maker", sa.Text(), nullable=False),
        sa.Column("camera_model", sa.Text(), nullable=False),
        sa.Column("camera_serial_number", sa.Text(), nullable=False),
        sa.Column("station", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["object_id"], ["objects.id"]),
        sa.PrimaryKeyConstraint("object_id"),
    )
    op.create_index(op.f("ix_receipts_patient_id"), "receipts", ["patient_id"])
    op.create_index(op.f("ix_receipts_sent_patient_id"), "receipts", ["sent_patient_id"])
    op.create_table(
        "scores",
        sa.Column("id", KEY, nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("object_id", KEY, nullable=False),
        sa.Column("frame", sa.Integer(), nullable=False),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("backend", sa.Text(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("member_probabilities", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("defect_kind", sa.Text(), nullable=True),
        sa.Column("defect_reason", sa.Text(), nullable=True),
        sa.Column("scored_at", TIME, nullable=False),
        sa.Column("crop_fingerprint", sa.Text(), nullable=True),
        sa.Column("field_box", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("scar_map", sa.LargeBinary(), nullable=True),
        sa.CheckConstraint("probability BETWEEN 0 AND 1", name=op.f("ck_scores_probability")),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.ForeignKeyConstraint(["object_id"], ["objects.id"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("object_id", "model_hash", "frame"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_scores_study_id"), "scores", ["study_id"])
    op.create_table(
        "standing_images",
        sa.Column("object_id", KEY, nullable=False),
        sa.Column("frame", sa.Integer(), nullable=False),
        sa.Column("study_id", KEY, nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("model_hash", sa.Text(), nullable=True),
        sa.Column("model_verdict", sa.Text(), nullable=True),
        sa.Column("decided_by", sa.Text(), nullable=True),
        sa.Column("scored_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["model_hash"], ["models.hash"]),
        sa.ForeignKeyConstraint(["object_id"], ["objects.id"]),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"]),
        sa.PrimaryKeyConstraint("object_id", "frame"),
    )
    op.create_index(op.f("ix_standing_images_study_id"), "standing_images", ["study_id"])
    op.create_table(
        "commitments",
        sa.Column("transaction_uid", sa.Text(), nullable=False),
        sa.Column("outbox_id", KEY, nullable=False),
        sa.Column("asked_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["outbox_id"], ["outbox.id"]),
        sa.PrimaryKeyConstraint("transaction_uid"),
    )
    op.create_index(op.f("ix_commitments_outbox_id"), "commitments", ["outbox_id"])
    op.bulk_insert(
        sa.table("site", sa.column("device_uid")), [{"device_uid": f"2.25.{uuid.uuid4().int}"}]
    )
