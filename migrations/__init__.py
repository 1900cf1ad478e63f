"""Alembic's migrations. `service.database` runs them whenever it opens a database."""

from pkgutil import iter_modules

from cktune.migrations import versions

VERSION_TABLE = "cktune_version"
HEAD = max(each.name for each in iter_modules(versions.__path__))[1:5]  # as in v0004_withdrawals
