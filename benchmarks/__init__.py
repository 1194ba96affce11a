"""Brewery's benchmarks: `python -m benchmarks` for speed, and `benchmarks.growth` for how time and memory grow."""
