"""The `brewery` command."""

import gc
import os
import sys
from typing import NoReturn

_BREWING = (["run"], ["copy"], ["replay"], ["describe"], ["preview"], ["workflow", "run"])


def main() -> NoReturn:
    # Brewers take as long to load Polars as this process takes to load all else, so they get a head start.
    pool = None
    if any(sys.argv[1 : 1 + len(words)] == words for words in _BREWING) and _wants_local_brewers(sys.argv):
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


def _wants_local_brewers(arguments: list[str]) -> bool:
    """A wrong guess costs only time, since the cluster starts a pool if it needs one."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    return "--dask" not in words and ["--workers", "0"] not in (words[at : at + 2] for at in range(len(words)))


if __name__ == "__main__":
    main()
