"""Ops over the rows that share a key: aggregates and duplicates."""
