"""Tuning a whole network: many weighted problems, and a few instances that serve them all."""
