"""A measurement can be withdrawn."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "withdrawals",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "measurement_id",
            sa.Integer,
            sa.ForeignKey("measurements.id"),
            nullable=False,
            unique=True,
        ),
        sa.Column("created_at", sa.Double, nullable=False),
    )
