"""The function that a Dask worker runs for each task."""

from __future__ import annotations

import threading

from brewery.brewer.programs import Programs
from brewery.errors import OutsideError
from brewery.wire.messages import Result, pack_header, pack_result
from brewery.wire.versions import mismatch, versions


class _Thread(threading.local):
    """Ops are not thread-safe, so each thread of a worker has its own copy of the latest program."""

    def __init__(self) -> None:
        self.programs = Programs(is_remote=True)
        self.latest: str | None = None


_thread = _Thread()


def brew_task(
    wanted: dict[str, str], stage: str, program: bytes, task: bytes, proof: dict[str, bytes] | None
) -> list[bytes] | None:
    """Return the packed result and then its outputs, or None if the files in `proof` are not the coordinator's."""
    if _thread.latest != stage:
        _thread.programs.forget(_thread.latest)
        _thread.programs.add(stage, program)
        _thread.latest = stage
    if differences := mismatch(versions(), wanted):
        result: Result | None = Result(error=OutsideError(f"a Dask worker cannot serve as a brewer: {differences}"))
    else:
        result = _thread.programs.brew(stage, task, proof)
    if result is None:
        return None
    return [pack_header(pack_result(result)), *(bytes(output.data) for output in result.outputs)]
