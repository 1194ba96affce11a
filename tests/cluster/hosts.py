"""What the tests of clusters share: data, and brewers in other processes."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from brewery.steps import STEPS

COMMAND = [sys.executable, "-m", "brewery"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
ROW_WISE = "[cast: {mapping: {n: int}}, filter: {expr: n % 7 != 0}, calculate: {column: twice, expr: n * 2}]"
SHUFFLING = "[cast: {mapping: {n: int}}, deduplicate: {columns: [k, note]}, sort: {by: [k]}]"
UNSEEN = {"extract": {"table": "/proc/self/cwd/in.csv"}}
"""A source whose path means another file in a process with another working folder."""

every_step = pytest.mark.parametrize("example", [pytest.param(STEPS[name].example, id=name) for name in STEPS])


def rows(count, bad_every=0):
    """Some notes hold what looks like a record, so that brewers guess wrong."""
    notes = ["plain", '"one, or\n1,k1,two\n2,k2,three"', "more", '5" pipe']
    lines = (f"{'x' if bad_every and n % bad_every == 5 else n},k{n * 31 % 97},{notes[n % 4]}\n" for n in range(count))
    return "n,k,note\n" + "".join(lines)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **{"env": ENVIRONMENT, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def brewers(address, key, workers=2, *, prefix=(), **options):
    flags = ["--connect", address, "--key-file", key, "--workers", workers]
    return running([*prefix, *COMMAND, "brewer", *flags], **{"cwd": Path(key).parent, **options})
