"""Jobs learn where they run, and measurements which job made them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("measurements", sa.Column("job_id", sa.Text))
    op.add_column(
        "measurements", sa.Column("is_final", sa.Boolean, nullable=False, server_default=sa.false())
    )
    for name in ("digest", "arch", "backend", "device", "waiting_for"):
        op.add_column("jobs", sa.Column(name, sa.Text))
    op.create_index("ix_jobs_created_at", "jobs", ["created_at"])

    jobs = sa.table("jobs", sa.column("id"), sa.column("request", sa.JSON), sa.column("arch"))
    for id_, request in op.get_bind().execute(sa.select(jobs.c.id, jobs.c.request)).all():
        op.execute(jobs.update().where(jobs.c.id == id_).values(arch=request["arch"]))
