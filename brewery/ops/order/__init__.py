"""Ops that depend on the order of rows: sorts and windows."""
