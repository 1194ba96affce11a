"""A brewer's side of the protocol in `brewery.wire.messages`, over any transport."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from brewery.brewer.programs import Programs
from brewery.wire.messages import Result, pack_header, pack_result, unpack_header
from brewery.wire.shared_memory import Arena

if TYPE_CHECKING:
    from brewery.wire.headers import FromBrewer, ToBrewer

Message = Sequence[bytes | memoryview]


def serve(messages: Iterable[Message], send: Callable[[Message], object], arena: Arena | None = None) -> None:
    """Do tasks until the messages end."""
    programs = Programs(is_remote=arena is None)
    for head, *frames in messages:
        header: ToBrewer = unpack_header(head)
        if "task" in header:
            send(_reply(header, programs.brew(header["of"], frames[0], header.get("proof"), header["task"]), arena))
        elif "program" in header:
            programs.add(header["program"], bytes(frames[0]))
            sys.path[:0] = [folder for folder in header.get("path", ()) if folder not in sys.path]
            importlib.invalidate_caches()
        elif "forget" in header:
            programs.forget(header["forget"])


def _reply(request: ToBrewer, result: Result | None, arena: Arena | None) -> Message:
    if result is None:
        return [pack_header({"unseen": request["task"]})]
    data = [memoryview(output.data) for output in result.outputs]
    header: FromBrewer = {"done": request["task"], "result": pack_result(result), "sizes": None}
    if arena and request["slot"] is not None and arena.put(request["slot"], data):
        header["sizes"], data = [view.nbytes for view in data], []
    return [pack_header(header), *data]
