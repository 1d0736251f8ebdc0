"""A copy of its camera's name in each standing image, and indexes for the statistics."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"

FOR_STATISTICS = ["study_id", "camera", "model_verdict", "probability"]
BY_DAY = ["photographed_on", "id", "model_hash"]


def upgrade() -> None:
    op.drop_index(op.f("ix_standing_images_study_id"), "standing_images")
    op.add_column(
        "standing_images", sa.Column("camera", sa.Text(), nullable=False, server_default="")
    )
    op.execute(
        "UPDATE standing_images SET camera = "
        "(SELECT camera FROM receipts WHERE receipts.object_id = standing_images.object_id)"
    )
    name = f"ix_standing_images_{'_'.join(FOR_STATISTICS)}"
    op.create_index(op.f(name), "standing_images", FOR_STATISTICS)
    op.drop_index(op.f("ix_studies_photographed_on_id"), "studies")
    op.create_index(op.f(f"ix_studies_{'_'.join(BY_DAY)}"), "studies", BY_DAY)
