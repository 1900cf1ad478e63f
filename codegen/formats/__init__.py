"""Instances as text for other programs."""
