"""What retention, routing, the review page and the changes feed need."""

import secrets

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
    _extend_site()
    _extend_studies()
    _create_accounts()


def _extend_site() -> None:
    op.add_column("site", sa.Column("secret", sa.Text()))
    op.add_column(
        "site", sa.Column("last_change", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("site", sa.Column("held_since", TIME))
    op.execute(sa.table("site", sa.column("secret")).update().values(secret=secrets.token_hex()))


def _extend_studies() -> None:
    for name in ("sampled", "sample_open"):
        flag: sa.Column[bool] = sa.Column(
            name, sa.Boolean(), nullable=False, server_default=sa.false()
        )
        op.add_column("studies", flag)
    op.add_column("studies", sa.Column("change_number", sa.BigInteger()))
    for columns in (
        ["change_number", "id"],
        ["awaits_review", "last_received_at", "id", "pathway"],
        ["sample_open", "last_received_at", "id"],
    ):
        op.create_index(op.f(f"ix_studies_{'_'.join(columns)}"), "studies", columns)


def _create_accounts() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "logins",
        sa.Column("hash", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), sa.ForeignKey("users.name"), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
    )
    op.create_table(
        "login_attempts",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("name_hash", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "api_tokens",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("hash", sa.Text(), nullable=False, unique=True),
        sa.Column("created_at", TIME, nullable=False),
    )
