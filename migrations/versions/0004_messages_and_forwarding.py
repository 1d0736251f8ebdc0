"""Messages in the outbox, and the destinations that each study's photographs may go to."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("outbox", sa.Column("message", sa.LargeBinary()))
    op.add_column("studies", sa.Column("forwards_to", sa.JSON()))
    fill_forwards_to(op.get_bind())


def fill_forwards_to(connection: sa.Connection) -> None:
    """Keep each destination for the studies since its first photograph.

    A study that awaits review stays NULL, as one that was never routed: its eyes are still due.
    """
    outbox = sa.table("outbox", *map(sa.column, ("destination", "study_id", "report_id")))
    studies = sa.table(
        "studies",
        *map(sa.column, ("id", "revision", "sends", "awaits_review")),
        sa.column("forwards_to", sa.JSON()),
    )
    first = sa.func.min(outbox.c.study_id)
    starts = sa.select(outbox.c.destination, first).where(outbox.c.report_id.is_(None))
    starts = starts.group_by(outbox.c.destination).order_by(first)
    settled = (studies.c.revision.is_not(None), studies.c.sends, ~studies.c.awaits_review)
    reported = studies.update().where(*settled)
    names: list[str] = []
    connection.execute(reported.values(forwards_to=names))
    for name, first_id in connection.execute(starts).all():
        names.append(name)
        connection.execute(reported.where(studies.c.id >= first_id).values(forwards_to=names))
