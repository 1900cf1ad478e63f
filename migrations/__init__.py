"""Alembic's migrations. `service.database` runs them whenever it opens a database."""

VERSION_TABLE = "cktune_version"
