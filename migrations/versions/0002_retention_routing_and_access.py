"""What retention, routing, the review page and the changes feed need."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    kept = sa.text("path IS NOT NULL AND deleted_at IS NULL")
    op.create_index(
        op.f("ix_objects_created_at_size"),
        "objects",
        ["created_at", "size"],
        sqlite_where=kept,
        postgresql_where=kept,
    )
    op.create_table(
        "exported_images",
        sa.Column("study_id", KEY, sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("fingerprint", sa.Text(), primary_key=True),
    )
