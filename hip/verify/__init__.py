"""Test data, reference results and tolerances."""
