"""Has brewers write whole files, from parts that are stored already. Brewers import this, so it has no pydantic.

A brewer writes each file to a shelf in the output's own store, and the coordinator moves it into place: by a rename, or
by a copy within the bucket. A shelf is filled only once, so a brewer that is late can never change the output. If a
brewer cannot reach the parts or the shelf, or finds the shelf taken, the coordinator copies the parts itself.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from brewery.errors import BreweryError, OutsideError
from brewery.piece import BATCH_BYTES, Piece, ScanResult, pack_message, packed, read_each, read_message
from brewery.record import keyword_record
from brewery.storage.folder import NewFile

if TYPE_CHECKING:
    from brewery.connectors.base import Brewers
    from brewery.ops.batch import Batch
    from brewery.ops.work import Work
    from brewery.storage.scratch.shared import Scratch, Space
    from brewery.storage.scratch.shelves import FileShelf
    from brewery.storage.store import Store

MIN_BYTES = 16 << 20
"""The coordinator copies less than this sooner than it could hand out the work."""
TASK_BYTES = 4 * BATCH_BYTES
MAX_FILES = 64
"""The most files in one task."""


class _Target(NamedTuple):
    """One file to write."""

    shelf: FileShelf | None
    part_count: int
    """How many of the piece's parts, after those of the earlier files, make this one."""
    size: int


@keyword_record
class _WholeFiles(Piece):
    """Has a brewer write files in order, until one fails. It yields no rows, and its findings say how many it wrote."""

    is_streamed = True
    targets: Sequence[_Target]

    def batches(self, work: Work) -> Iterator[Batch]:
        blocks, written = read_each(self.parts), 0
        with suppress(OSError, BreweryError):  # If the coordinator meets the same trouble, it reports that.
            for shelf, part_count, size in self.targets:
                if not self.parts or not shelf:  # The parts are out of reach, or the store cannot sign a URL.
                    break
                if not shelf.stream(islice(blocks, part_count), size):
                    break
                written += 1
        work.scan = ScanResult(findings=pack_message((written,)))
        return iter(())

    def describe(self) -> str:
        return "the files of an output"


def shelves_for_files(store: Store, path: str, brewers: Brewers, size_bytes: int, cleanup: ExitStack) -> Scratch | None:
    """Make a folder for brewers under `path`. Return None if the coordinator had better write the files."""
    # Without scratch space, uploads would leave from this host anyway.
    if size_bytes < MIN_BYTES or (store.remote and not brewers.have_scratch):
        return None
    from brewery.storage.scratch.shared import Scratch

    with suppress(OutsideError):
        return cleanup.enter_context(Scratch(_space(store, path)))
    return None


def assembled(files: Iterable[NewFile], scratch: Scratch | None, brewers: Brewers) -> Iterator[NewFile]:
    """Yield the same files. Those that a brewer has written can be moved, for as long as `scratch` lasts."""
    if not scratch:
        yield from files
        return
    ahead = deque[list[tuple[NewFile, int]]]()
    """For each task that is under way, its files and the numbers of their shelves."""

    def piece(some: list[NewFile]) -> Piece:
        lent = [(file, *scratch.lend()) for file in some]
        ahead.append([(file, number) for file, number, _ in lent])
        targets = [_Target(shelf, len(file.parts), file.size) for file, _, shelf in lent]
        return _WholeFiles(parts=[part for file in some for part in file.parts], targets=targets)

    for scan in brewers.read(map(piece, packed(files, lambda file: file.size, TASK_BYTES, MAX_FILES))):
        written = read_message(int, scan.findings)
        for index, (file, number) in enumerate(ahead.popleft()):
            yield file._replace(move_to=partial(scratch.move, number, file.size)) if index < written else file


def _space(store: Store, path: str) -> Space:
    if store.remote:
        from brewery.storage.objects.scratch import BucketSpace
        from brewery.storage.objects.store import ObjectStore

        assert isinstance(store, ObjectStore)
        return BucketSpace(store.bucket.settings, path.removeprefix(store.bucket.url("")))
    from brewery.storage.scratch.folder import FolderSpace

    return FolderSpace(path)
