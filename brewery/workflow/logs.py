"""The log of one step: masked, and bounded however much a script prints."""

from __future__ import annotations

from collections import deque

from brewery.manifest.options import Visibility
from brewery.workflow.history.recorder import Recorder

HEAD_LINES, TAIL_LINES = 5000, 200
MAX_LINE_CHARACTERS = 4000


class Log:
    """The first lines are stored as they come, and the last ones when the step ends."""

    def __init__(self, recorder: Recorder, step: str, visibility: Visibility = "masked") -> None:
        self.attempt = 1
        self.count = 0
        self._recorder = recorder
        self._step = step
        self._visibility = visibility
        self._hidden = 0
        self._tail = deque[tuple[int, str]](maxlen=TAIL_LINES)

    def write(self, text: str) -> None:
        for line in text.split("\n"):
            if self._visibility == "hidden" and self._recorder.masked(line) != line:
                self._hidden += 1
                continue
            self.count += 1
            self._tail.append((self.attempt, line))
            if self.count <= HEAD_LINES:
                self._recorder.log(self._step, self.attempt, self._shown(line))

    def last(self, count: int) -> list[str]:
        """Return the last lines, for a terminal. Only here can a secret be shown unmasked."""
        shown = _cut if self._visibility == "plain" else self._shown
        return [shown(line) for _, line in list(self._tail)[-count:]]

    def close(self) -> None:
        if self._hidden:
            self.write(f"… {self._hidden:,} line(s) hidden, as they held a secret")
        unstored = self.count - HEAD_LINES
        if unstored > TAIL_LINES:
            self._recorder.log(self._step, self._tail[0][0], f"… {unstored - TAIL_LINES:,} lines left out")
        for attempt, line in list(self._tail)[-unstored:] if unstored > 0 else ():
            self._recorder.log(self._step, attempt, self._shown(line))

    def _shown(self, line: str) -> str:
        return _cut(str(self._recorder.masked(line)))  # Masked first, since the cut could split a secret.


def _cut(line: str) -> str:
    line = line.removesuffix("\r")
    return line if len(line) <= MAX_LINE_CHARACTERS else line[:MAX_LINE_CHARACTERS] + "…"
