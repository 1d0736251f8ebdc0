"""The programme's own grades, the locked test set, and a sketch of each scored image."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("scores", sa.Column("sketch", sa.Text()))
    op.create_table(
        "grade_imports",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("imported_at", MOMENT, nullable=False),
        sa.Column("undone_at", MOMENT),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "grades",
        sa.Column("study_id", KEY, sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("laterality", sa.Text(), primary_key=True),
        sa.Column(
            "import_id", KEY, sa.ForeignKey("grade_imports.id"), primary_key=True, index=True
        ),
        sa.Column("grade", sa.Text(), nullable=False),
    )
    op.create_table(
        "locked_studies",
        sa.Column("study_id", KEY, sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("locked_at", MOMENT, nullable=False),
    )
