"""The gate and the side of a score, patients who may be the same, and rejected images."""

import sqlalchemy as sa
from alembic import op

from laserscar_pacs.rules.identity import id_key

revision = "0005"
down_revision = "0004"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
BATCH = 5000


def upgrade() -> None:
    _name_gates_and_sides()
    op.add_column("receipts", _flag("side_disputed"))
    op.create_index(op.f("ix_receipts_side_disputed"), "receipts", ["side_disputed"])
    for table, who in (
        ("studies", "patient"),
        ("treated_eyes", "patient"),
        ("corrections", "source"),
    ):
        op.add_column(table, sa.Column(f"{who}_key", sa.Text()))
        _fill_patient_keys(table, f"{who}_id", f"{who}_key")
        op.create_index(op.f(f"ix_{table}_{who}_key"), table, [f"{who}_key"])
    op.create_table(
        "patient_pairs",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("patient_key", sa.Text(), nullable=False, index=True),
        sa.Column("study_id", KEY, sa.ForeignKey("studies.id"), nullable=False, index=True),
        sa.Column("patient", sa.Text(), nullable=False),
        sa.Column("other", sa.Text(), nullable=False),
        sa.Column("other_is_imported", sa.Boolean(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "rejected_images",
        sa.Column("correction_id", KEY, sa.ForeignKey("corrections.id"), primary_key=True),
        sa.Column("study_instance_uid", sa.Text(), primary_key=True, index=True),
        sa.Column("sop_instance_uid", sa.Text(), primary_key=True),
    )


def _name_gates_and_sides() -> None:
    with op.batch_alter_table("scores", table_kwargs={"sqlite_autoincrement": True}) as scores:
        scores.add_column(sa.Column("side", sa.Text()))
        scores.add_column(sa.Column("gate_hash", sa.Text()))
        scores.drop_constraint(op.f("uq_scores_object_id_model_hash_frame"), type_="unique")
        scores.create_unique_constraint(
            op.f("uq_scores_object_id_model_hash_frame_gate_hash"),
            ["object_id", "model_hash", "frame", "gate_hash"],
        )
    op.add_column("studies", sa.Column("rescored_through", KEY))
    for name in ("gate_hash", "side_from_pixels", "refusal"):
        op.add_column("standing_images", sa.Column(name, sa.Text()))
    op.add_column("standing_images", _flag("looks_like_other_eye"))
    op.add_column("standing_eyes", _flag("side_in_doubt"))


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _fill_patient_keys(name: str, id_column: str, key_column: str) -> None:
    table = sa.table(name, *map(sa.column, ("id", id_column, key_column)))
    batch = sa.select(table.c.id, table.c[id_column]).order_by(table.c.id).limit(BATCH)
    fill = table.update().where(table.c.id == sa.bindparam("row_id"))
    connection, last = op.get_bind(), 0
    while rows := connection.execute(batch.where(table.c.id > last)).all():
        keys = [{"row_id": key, key_column: id_key(text or "") or None} for key, text in rows]
        connection.execute(fill, keys)
        last = rows[-1].id
