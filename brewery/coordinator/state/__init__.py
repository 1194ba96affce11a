"""What outlives a run: checkpoints, and what must not have changed for a later run to use them."""
