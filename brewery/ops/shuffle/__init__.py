"""Ops that send rows from one stage to the next: their format, their routing, and sorting."""
