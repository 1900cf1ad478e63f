"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _table(name: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), *items)


def _required(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.schema.SchemaItem]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _reference(name: str, table: str, *, nullable: bool = False) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), nullable=nullable)


def upgrade() -> None:
    _table("problems", *_required(sa.Text, "text", "kind"), sa.UniqueConstraint("text"))
    op.create_index("ix_problems_kind", "problems", ["kind"])
    _table(
        "instances",
        *_required(sa.Text, "digest", "device_op"),
        *_required(sa.JSON, "signature", "params"),
        sa.UniqueConstraint("digest"),
    )
    _table(
        "environments",
        *_required(sa.Text, "arch", "backend", "device"),
        *_required(sa.Integer, "compute_units"),
        *_required(sa.Text, "ck", "compiler", "flags", "method"),
        sa.UniqueConstraint(
            "arch", "backend", "device", "compute_units", "ck", "compiler", "flags", "method"
        ),
    )
    _table(
        "measurements",
        _reference("problem_id", "problems"),
        _reference("environment_id", "environments"),
        _reference("instance_id", "instances"),
        *_required(sa.Text, "outcome", "message"),
        *_required(sa.JSON, "samples_ms"),
        sa.Column("resources", sa.JSON),
        sa.Column("nvidia", sa.JSON),
        *_required(sa.Double, "created_at"),
    )
    _table(
        "winners",
        _reference("problem_id", "problems"),
        _reference("environment_id", "environments"),
        _reference("best_id", "measurements"),
        _reference("stock_id", "measurements", nullable=True),
        *_required(sa.Integer, "stock_tried", "stock_shipped"),
        *_required(sa.Double, "created_at"),
    )
    for table in ("measurements", "winners"):
        op.create_index(f"ix_{table}_problem_id", table, ["problem_id", "environment_id"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "state"),
        *_required(sa.JSON, "request"),
        sa.Column("progress", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("error", sa.Text),
        sa.Column("owner", sa.Text),
        *_required(sa.Double, "alive_at", "created_at"),
    )
    op.create_index("ix_jobs_state", "jobs", ["state"])
