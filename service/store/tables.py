"""The store's tables. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

problems = Table(
    "problems",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("text", Text, nullable=False, unique=True),  # the short form
    Column("kind", Text, nullable=False, index=True),  # shared by problems that can share a winner
)

instances = Table(
    "instances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("device_op", Text, nullable=False),
    Column("signature", JSON, nullable=False),
    Column("params", JSON, nullable=False),  # by CK's names
)

environments = Table(
    "environments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("arch", Text, nullable=False),
    Column("backend", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("compute_units", Integer, nullable=False),
    Column("ck", Text, nullable=False),
    Column("compiler", Text, nullable=False),
    Column("flags", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("runtime", Text, nullable=False, server_default=""),
    UniqueConstraint(
        "arch", "backend", "device", "compute_units", "ck", "compiler", "flags", "method", "runtime"
    ),
)

# Append-only. Every `*_at` is in seconds since 1970.
measurements = Table(
    "measurements",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("problem_id", ForeignKey("problems.id"), nullable=False),
    Column("environment_id", ForeignKey("environments.id"), nullable=False),
    Column("instance_id", ForeignKey("instances.id"), nullable=False),
    Column("outcome", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("samples_ms", JSON, nullable=False),
    Column("resources", JSON),
    Column("nvidia", JSON),
    Column("created_at", Double, nullable=False),
    Column("job_id", Text),  # for a server's job
    Column("is_final", Boolean, nullable=False, server_default=false()),  # timed in a final
    Column("error", Double),  # rms, as a multiple of the unsplit kernel's
    Index(None, "outcome", "id"),
    Index(None, "problem_id", "environment_id"),
)

# Append-only too: the latest row for a problem and an environment is the one that counts.
winners = Table(
    "winners",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("problem_id", ForeignKey("problems.id"), nullable=False),
    Column("environment_id", ForeignKey("environments.id"), nullable=False),
    Column("best_id", ForeignKey("measurements.id"), nullable=False),
    Column("stock_id", ForeignKey("measurements.id")),
    Column("stock_tried", Integer, nullable=False),
    Column("stock_shipped", Integer, nullable=False),
    Column("stock_open", Integer, nullable=False, server_default="0"),  # untried, and could win
    Column("created_at", Double, nullable=False),
    Index(None, "problem_id", "environment_id"),
)

# Append-only too: the measurements that `cktune forget` has withdrawn.
withdrawals = Table(
    "withdrawals",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("measurement_id", ForeignKey("measurements.id"), nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False, index=True),
    Column("request", JSON, nullable=False),
    Column("progress", JSON),
    Column("result", JSON),
    Column("error", Text),
    Column("owner", Text),  # the holder of the job's lease
    Column("alive_at", Double, nullable=False),  # when the lease was last renewed
    Column("created_at", Double, nullable=False, index=True),
    Column("digest", Text),  # of what the request means
    Column("arch", Text),  # this and `backend` repeat the request's, for the scheduler
    Column("backend", Text),
    Column("device", Text),  # the kind of GPU that the job runs on, in a cluster
    Column("waiting_for", Text),
)
