"""Ops that treat each row by itself."""
