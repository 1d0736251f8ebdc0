"""What has become of each file in the watched folders, and whom single sign-on vouched for."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("users", sa.Column("subject", sa.Text()))
    op.create_table(
        "folder_files",
        sa.Column("folder", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.Text(), index=True),
        sa.Column("crashes", sa.Integer(), nullable=False),
    )
