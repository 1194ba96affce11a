"""Undoes the finished steps of a workflow that has failed."""
