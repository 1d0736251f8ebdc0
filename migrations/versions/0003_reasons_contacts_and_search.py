"""A review's reason, each destination's last contact, and accession numbers in any case."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TIME = sa.DateTime(timezone=True)
BATCH = 5000


def upgrade() -> None:
    op.add_column("reviews", sa.Column("reason", sa.Text()))
    op.create_table(
        "destination_contacts",
        sa.Column("destination", sa.Text(), primary_key=True),
        sa.Column("tried_at", TIME, nullable=False),
        sa.Column("answered_at", TIME),
        sa.Column("error", sa.Text()),
    )
    op.add_column("studies", sa.Column("accession_key", sa.Text()))
    _fill_accession_keys()
    op.create_index(op.f("ix_studies_accession_key"), "studies", ["accession_key"])


def _fill_accession_keys() -> None:
    """In Python, since SQLite knows the case of ASCII letters only."""
    studies = sa.table("studies", *map(sa.column, ("id", "accession_number", "accession_key")))
    batch = sa.select(studies.c.id, studies.c.accession_number).order_by(studies.c.id).limit(BATCH)
    fill = studies.update().where(studies.c.id == sa.bindparam("study_id"))
    connection, last = op.get_bind(), 0
    while rows := connection.execute(batch.where(studies.c.id > last)).all():
        keys = [{"study_id": key, "accession_key": text.casefold()} for key, text in rows]
        connection.execute(fill, keys)
        last = rows[-1].id
