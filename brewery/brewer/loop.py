"""A brewer's side of the protocol in `brewery.wire.messages`, over any transport."""

from __future__ import annotations

import importlib
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from brewery.brewer.programs import Programs
from brewery.piece import Fetch
from brewery.wire.messages import Result, pack_header, pack_result, unpack_header
from brewery.wire.shared_memory import Arena

if TYPE_CHECKING:
    from brewery.wire.headers import FromBrewer, ToBrewer

Message = Sequence[bytes | memoryview]
_POLL_S = 0.002


def serve(
    messages: Iterator[Message],
    has_message: Callable[[], object],
    send: Callable[[Message], object],
    arena: Arena | None = None,
) -> None:
    """Do tasks in order, until the messages end.

    A task with remote parts waits in a queue while they are fetched. Meanwhile later messages are taken in, so that the
    parts of the next tasks are on their way while this one is worked on.
    """
    programs = Programs(is_remote=arena is None)
    queue: deque[tuple[ToBrewer, Message, Fetch | None]] = deque()
    while True:
        if not queue or (queue[0][2] and has_message()):
            if (message := next(messages, None)) is None:
                return
            header: ToBrewer = unpack_header(message[0])
            if "program" in header:
                programs.add(header["program"], bytes(message[1]))
                sys.path[:0] = [folder for folder in header.get("path", ()) if folder not in sys.path]
                importlib.invalidate_caches()
            else:
                if arena and "size" in header and header["slot"] is not None:
                    message = [message[0], *arena.get(header["slot"], [header["size"]])]
                fetch = programs.fetch_ahead(header["task"], message[1]) if header.get("fetch") else None
                queue.append((header, message, fetch))
        elif (fetch := queue[0][2]) and fetch.pending:
            from concurrent.futures import wait

            wait(fetch.pending, _POLL_S)
        else:
            header, message, _ = queue.popleft()
            if "task" in header:
                send(
                    _reply(header, programs.brew(header["of"], message[1], header.get("proof"), header["task"]), arena)
                )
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
