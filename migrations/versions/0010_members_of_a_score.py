"""How many members gave each standing score, and how far a short cut can be trusted."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("scores", sa.Column("ceiling", sa.Double()))
    op.add_column("standing_images", sa.Column("members", sa.Integer()))
    op.execute(
        "UPDATE standing_images SET members = ("
        "SELECT max(json_array_length(s.member_probabilities)) FROM scores s "
        "WHERE s.object_id = standing_images.object_id AND s.frame = standing_images.frame "
        "AND s.model_hash = standing_images.model_hash) WHERE probability IS NOT NULL"
    )
