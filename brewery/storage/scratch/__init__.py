"""Where brewers leave the blocks of a shuffle, so that the coordinator keeps only their addresses."""
