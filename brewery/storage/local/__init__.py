"""The store for the files, pipes and devices of this host."""
