"""Ops that send rows from one stage to the next, and the form in which the rows travel."""
