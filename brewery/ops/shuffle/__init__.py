"""Ops that send rows from one stage to the next, sort them on the way, and give them their form for the trip."""
