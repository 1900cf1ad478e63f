"""Choosing which instance to try next."""
