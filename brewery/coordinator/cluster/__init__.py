"""The ways to get tasks done: local brewers, remote brewers and Dask."""
