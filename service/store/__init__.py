"""The database of measurements and winners."""
