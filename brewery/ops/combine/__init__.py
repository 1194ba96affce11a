"""Ops that combine or multiply rows: joins, pivots and the like."""
