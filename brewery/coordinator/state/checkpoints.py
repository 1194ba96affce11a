"""Saves checkpoints of a run that has one stage and writes one file, and resumes from them.

A journal lies beside the unfinished output. Its header identifies the job and its inputs. About once a second, a
background thread syncs the output and then appends a checkpoint: the output's size, a checksum (the seal) to recognise
it by, and the results accepted since the last checkpoint, without their bytes.

To resume, the output is cut back to the last checkpoint's size, and the saved results are entered in the ledger again.
Counts, line numbers and rejects then come out as in an unbroken run.

For example, a run is killed after chunk 57, and its last checkpoint covers 50 chunks and 180 MB. With `--resume`, the
output is cut to 180 MB, 50 results are replayed from the journal, and the brewers start at chunk 51.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import TYPE_CHECKING, Any

from brewery.errors import BreweryError
from brewery.wire.messages import Result, pack_header, pack_result, unpack_header, unpack_result

if TYPE_CHECKING:
    from brewery.storage.store import Resumable

FORMAT = 2
INTERVAL_S = 1.0
"""The time between checkpoints. A run that ends sooner saves none, and so pays nothing."""
_WRITTEN = ("written", "bytes written")


def afresh(reason: str) -> str:
    return f"could not resume, and started afresh: {reason}"


class Checkpoints:
    def __init__(
        self, output: Resumable, identity: Callable[[], dict[str, bytes]], counts: Counter[str], chunk_bytes: int | None
    ) -> None:
        self.chunk_bytes = chunk_bytes
        """The `--chunk-size` setting. A resumed run takes the first run's, so that it cuts the same pieces."""
        self.restored = 0
        """How many results `replay` has yet to give."""
        self._output = output
        self._journal = output.journal
        self._identity = identity
        self._counts = counts
        self._old_results: Iterator[Any] = iter(())
        self._new_results: list[Any] = []
        self._has_header = self._is_saved = self._is_off = False
        self._due = monotonic() + INTERVAL_S
        self._saver: threading.Thread | None = None
        self._error: BreweryError | None = None

    def restore(self) -> str:
        """Resume from the last checkpoint, if it is still valid. Return a note that tells the user what happened."""
        if not self._output.is_inherited:
            return afresh("no interrupted run left a checkpoint")
        try:
            records = map(unpack_header, self._journal.records())
            header = next(records)
            if header["format"] != FORMAT:
                return afresh("the checkpoint is from another version of Brewery")
            for what, digest in self._identity().items():
                if header["identity"].get(what) != digest:
                    return afresh(f"{what} has changed")
            sizes, last = [], None
            for last in records:
                sizes.append(len(last["results"]))
        except (OSError, StopIteration):
            last = None
        if not last or self._output.seal(last["size"]) != last["seal"]:
            return afresh("the checkpoint or the unfinished output is damaged")

        self._output.carry_on(last["size"])
        self._counts.update(last["counts"])
        self.chunk_bytes, self.restored = header["chunk_bytes"], sum(sizes)
        checkpoints = map(unpack_header, islice(self._journal.records(), 1, 1 + len(sizes)))
        self._old_results = (packed for checkpoint in checkpoints for packed in checkpoint["results"])
        self._has_header = self._is_saved = True
        return f"resumed after {self.restored:,} chunks, with {last['counts']['written']:,} rows already written"

    def replay(self) -> Result:
        self.restored -= 1
        return unpack_result(next(self._old_results), [])

    def record(self, result: Result) -> None:
        """Call once the result is in the ledger and its bytes are in the output."""
        is_saving = self._saver and self._saver.is_alive()
        if self._is_off:
            return
        self._new_results.append(pack_result(replace(result, outputs=(), seconds=(), rows=())))
        if monotonic() >= self._due and not is_saving and not result.has_more:
            self._due = monotonic() + INTERVAL_S
            counts = {name: self._counts[name] for name in _WRITTEN}
            checkpoint = {"results": self._new_results, "size": self._output.offset(), "counts": counts}
            self._new_results = []
            self._saver = threading.Thread(target=self._save, args=(checkpoint,), name="brewery-checkpoint")
            self._saver.start()

    def finish(self) -> None:
        """Raise the error of any checkpoint's sync. The kernel reports a failed write to only the first sync."""
        self.wait()
        if self._error:
            raise self._error

    def keep(self) -> bool:
        """Leave the unfinished output for a later run, if there is a checkpoint to carry on from."""
        self.wait()
        return self._is_saved and not self._error and self._output.keep()

    def wait(self) -> None:
        if self._saver and self._saver.is_alive():
            self._saver.join()

    def _save(self, checkpoint: dict[str, Any]) -> None:
        try:
            self._output.sync()
            checkpoint["seal"] = self._output.seal(checkpoint["size"])
        except BreweryError as error:
            self._error, self._is_off = error, True
            return
        try:
            if not self._has_header:
                header = {"format": FORMAT, "identity": self._identity(), "chunk_bytes": self.chunk_bytes}
                self._journal.append(pack_header(header))
                self._has_header = True
            self._journal.append(pack_header(checkpoint))
            self._is_saved = True
        except Exception:  # The run can succeed without a journal, but a journal with a gap would be wrong.
            self._is_off = True
