"""An environment names its runtime, a measurement its error, and a winner what it left untried."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_KEY = ("arch", "backend", "device", "compute_units", "ck", "compiler", "flags", "method")


def upgrade() -> None:
    with op.batch_alter_table("environments") as table:
        table.add_column(sa.Column("runtime", sa.Text, nullable=False, server_default=""))
        table.drop_constraint("uq_environments_arch", type_="unique")
        table.create_unique_constraint("uq_environments_arch", [*_KEY, "runtime"])

    op.add_column("measurements", sa.Column("error", sa.Double))
    op.create_index("ix_measurements_outcome", "measurements", ["outcome", "id"])

    # Any stock instance that an earlier job did not try could have won.
    op.add_column(
        "winners", sa.Column("stock_open", sa.Integer, nullable=False, server_default="0")
    )
    op.execute(
        "UPDATE winners SET stock_open = stock_shipped - stock_tried "
        "WHERE stock_shipped > stock_tried"
    )
