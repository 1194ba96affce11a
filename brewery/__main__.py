"""The `brewery` command."""

import gc
import os
import sys
from typing import NoReturn

_BREWING = (["run"], ["copy"], ["describe"], ["preview"], ["workflow", "run"])


def main() -> NoReturn:
    # Brewers take as long to load Polars as this process takes to load all else, so they get a head start.
    pool = None
    if any(sys.argv[1 : 1 + len(words)] == words for words in _BREWING):
        from brewery.coordinator.cluster.pool import Pool

        pool = Pool()
    gc.set_threshold(200_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every package's metadata.

    from brewery.cli import invoke
    from brewery.cli.streams import ignore_closed_pipes

    ignore_closed_pipes()
    code = invoke(sys.argv[1:], pool)
    if pool:
        pool.close()
    os._exit(code)  # Everything is closed and flushed, and taking the interpreter apart is slow.


if __name__ == "__main__":
    main()
