"""A web API that answers in JSON. The coordinator fetches its pages, and brewers see only their records."""
