"""Removes a run's scratch folder if the run itself cannot, as when it is killed.

A shell in a session of its own waits on a pipe. If the pipe closes before the run has dismissed it, the shell starts
this module. So a run that ends well never pays for a second Python.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from brewery.errors import OutsideError

# The order may hold a bucket's keys, so it passes only through pipes. The shell's own `echo` starts no process.
_WAIT = 'exec 3<&0; { read -r order <&3; read -r _ <&3 || echo "$order" | "$0" -P -m "$1"; } &'


def janitor(space: object, run: str) -> Callable[[bool], None]:
    """Start the shell. Call the result at the end, with whether the folder is known to be gone for good."""
    orders, lifeline = os.pipe()
    try:
        subprocess.run(
            ["/bin/sh", "-c", _WAIT, sys.executable, __name__],
            stdin=orders,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        os.close(lifeline)
        raise OutsideError(f"cannot start the shell that would clear up --scratch after a kill: {error}") from None
    finally:
        os.close(orders)
    os.write(lifeline, pickle.dumps((space, run)).hex().encode() + b"\n")

    def dismiss(is_clean: bool) -> None:
        with suppress(BrokenPipeError):
            os.write(lifeline, b"\n" if is_clean else b"")
        os.close(lifeline)

    return dismiss


def main() -> None:
    space, run = pickle.loads(bytes.fromhex(input()))
    for pause_s in space.sweeps_s:
        time.sleep(pause_s)
        with suppress(OutsideError):
            space.remove(run)


if __name__ == "__main__":
    main()
