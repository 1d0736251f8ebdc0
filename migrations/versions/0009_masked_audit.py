"""The masked audit's eyes and readings, and disagreements between reviews."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for name in ("why", "role", "contradicts"):
        op.add_column("reviews", sa.Column(name, sa.Text()))
    op.add_column(
        "standing_eyes",
        sa.Column("disputed", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "drawn_eyes",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("study_id", KEY, sa.ForeignKey("studies.id"), nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False, unique=True),
        sa.Column("drawn_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.Column("model_hash", sa.Text(), sa.ForeignKey("models.hash"), nullable=False),
        sa.UniqueConstraint("study_id", "laterality"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "masked_readings",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("study_id", KEY, sa.ForeignKey("studies.id"), nullable=False),
        sa.Column("laterality", sa.Text(), nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("read_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("earlier_answer", sa.Text()),
        sa.Column("review_id", KEY, sa.ForeignKey("reviews.id"), index=True),
        sa.UniqueConstraint("study_id", "laterality", "reader"),
        sqlite_autoincrement=True,
    )
    _draw_the_open_sample()
    op.drop_index("ix_studies_sample_open_last_received_at_id", "studies")
    op.execute("ALTER TABLE studies DROP COLUMN sample_open")  # in place, on SQLite too


def _draw_the_open_sample() -> None:
    """Move the sampled eyes that nobody has reviewed from the worklist to the audit."""
    waiting = (
        "FROM standing_eyes e JOIN studies s ON s.id = e.study_id "
        "WHERE s.sample_open AND e.decided_by <> 'person'"
    )
    draw = sa.text(
        "INSERT INTO drawn_eyes "
        "(study_id, laterality, token, drawn_at, verdict, decided_by, model_hash) "
        "SELECT s.id, e.laterality, :token, s.state_since, e.verdict, e.decided_by, s.model_hash "
        f"{waiting} AND s.id = :study AND e.laterality = :side"
    )
    connection = op.get_bind()
    for study, side in connection.execute(sa.text(f"SELECT s.id, e.laterality {waiting}")).all():
        connection.execute(draw, {"token": secrets.token_hex(16), "study": study, "side": side})
