"""Solving, checking and explaining."""
