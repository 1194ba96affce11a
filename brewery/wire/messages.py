"""What the coordinator and its brewers say to each other.

A message is a msgpack header and then frames of bytes. Programs and tasks are pickled: a job may carry code, so a
brewer trusts its coordinator. Nothing that a brewer sends is ever unpickled by the coordinator.

    brewer                                     coordinator
      {hello: versions}                    →
                                           ←   {welcome} or {refused: reason}
                                           ←   {program: id, path}, program     once, before its first task
                                           ←   {task: id, of: id, fetch, slot, proof}, task
      {done: id, result, sizes}, outputs   →                                    outputs may be in the slot instead
      or {unseen: id}                      →                                    it cannot see the task's files
                                           ←   {task: id, of: id, slot}, grant  for a held result; answered as a task
                                           ←   {forget: id}
                                           ←   {ping}                           needs no answer

`headers.py` describes each key. Only remote brewers get `welcome`, `refused` and `ping`, or send `unseen`.
"""

from __future__ import annotations

import io
import pickle
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import msgpack

from brewery import errors
from brewery.errors import BreweryError, Place
from brewery.ops.base import Op
from brewery.ops.work import BadRow, Emitted, Tally, Violation
from brewery.piece import Piece, ScanResult
from brewery.storage.scratch.shelves import Shelf, Shelved

if TYPE_CHECKING:
    from concurrent.futures import Future

VERSION = 5


class Instruction(NamedTuple):
    op: Op
    step: str | None
    """The step that it serves, for messages and timings."""


Split = Callable[[memoryview], tuple[bytes, memoryview] | None]
"""Takes an encoder's message apart: what the writer must know, and the bytes for the file. None if those must wait."""


class SharedOutput(NamedTuple):
    """The output file that brewers may write to. Its name is random, so only those that share its folder find it."""

    channel: int
    path: str
    inode: int
    is_for_other_hosts: bool = True
    """Whether the coordinator's file system lets other hosts write too."""
    may_vary: bool = False
    """Whether hosts might encode the same rows differently, as they may where a library compresses."""
    split: Split | None = None
    """Set if what the encoder emits is more than the bytes for the file."""

    def parts(self, outputs: Sequence[Emitted]) -> list[Emitted] | None:
        """Return this file's outputs with their messages taken apart, or None if any cannot go straight there."""
        parts = []
        for output in (output for output in outputs if output.channel == self.channel):
            if self.split and output.description is None:
                if (split := self.split(memoryview(output.data))) is None:
                    return None
                output = output._replace(description=split[0], data=split[1])
            parts.append(output)
        return parts

    def checksum(self, parts: Sequence[Emitted]) -> int:
        return reduce(lambda crc, part: zlib.crc32(part.data, crc), parts, 0) if self.may_vary else 0


class Program(NamedTuple):
    """What every task of a stage does to its piece."""

    instructions: Sequence[Instruction]
    keeps_rejects: bool = False
    shared_output: SharedOutput | None = None
    replayed: int | None = None
    """If the pieces were read before: how many instructions ran then. What those report again is dropped."""
    part_bytes: int | None = None
    """A task that multiplies rows pauses once it has emitted this much, and sends its result in parts."""
    shelved_channel: int | None = None
    """That of the op whose blocks go on the tasks' shelves."""


class Task(NamedTuple):
    """One piece of input for a brewer to process. `Work` explains `position`, `serial` and `fraction`."""

    piece: Piece
    position: int = 0
    serial: int = 0
    fraction: float = 0.0
    hold_from: int | None = None
    """If set, the brewer may hold the result until it gets a grant. No grant will come for an earlier position."""
    part: int = 0
    """Which part of the result is wanted."""
    shelf: Shelf | None = None
    """Where the brewer may store the blocks of `Program.shelved_channel`."""


class Grant(NamedTuple):
    """Tells a brewer at which offset of the shared output to write the result that it holds for an earlier task."""

    task_id: int
    offset: int | None
    """None if the result is to be sent after all."""


@dataclass
class Result:
    scan: ScanResult = field(default_factory=ScanResult)
    counts: Mapping[str, int] = field(default_factory=dict)
    seconds: Sequence[float] = ()
    rows: Sequence[int] = ()
    """The time that the piece and then each instruction took, and the rows that each gave."""
    bad_rows: Sequence[BadRow] = ()
    violations: Sequence[Violation] = ()
    outputs: Sequence[Emitted] = ()
    """Their data may lie in shared memory, which is used again once this result is dropped."""
    error: Exception | None = None
    """Like the other fields, this counts only once the piece is proved to start at a record boundary."""
    held_bytes: int = 0
    """If not 0, the brewer sent only `scan` and holds the rest, which has this many bytes for the shared output."""
    tallies: Sequence[Tally] = ()
    has_more: bool = False
    """Another part follows, which must be asked for."""
    held_checksum: int = 0
    claim: Callable[[int | None], Future[Result]] | None = None
    """Set by the executor for a held result. Call it with the granted offset to get the rest of the result."""


def fetches(task: Task | Grant) -> bool:
    """Whether a task starts by fetching remote parts. One that has paused has them already."""
    return isinstance(task, Task) and not task.part and not task.piece.is_streamed and task.piece.remote_bytes > 0


class BrewerBug(Exception):
    """An exception that Brewery did not expect, raised in a brewer. Its message is the traceback."""


class TableUnseen(Exception):
    """Loading a program raises this on a host that cannot read one of its tables from scratch space."""


def dump(value: Program | Task | Grant) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class _LocalPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return value.reduce_for_this_host() if hasattr(type(value), "reduce_for_this_host") else NotImplemented


def dump_for_this_host(value: Program | Task | Grant) -> bytes:
    """Brewers here can read a program's tables from the scratch files, and may be given a bucket's keys."""
    pickler = _LocalPickler(out := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dump(value)
    return out.getvalue()


def pack_header(header: Any) -> bytes:
    packed: bytes = msgpack.packb(header, unicode_errors="surrogatepass")  # File names need not be valid UTF-8.
    return packed


def unpack_header(packed: bytes | memoryview) -> Any:
    return msgpack.unpackb(packed, unicode_errors="surrogatepass")


def pack_result(result: Result) -> list[Any]:
    """The result as plain data, without the bytes of its outputs."""
    error: Any = result.error
    if isinstance(error, BreweryError):
        kind = next(kind for kind in type(error).__mro__ if kind in _ERRORS.values())
        error = [kind.__name__, error.message, error.place, error.hint]
    elif error is not None:
        error = str(error)
    outputs = [(output.channel, *output[2:]) for output in result.outputs]
    return [
        result.scan,
        result.counts,
        result.seconds,
        result.rows,
        result.bad_rows,
        result.violations,
        outputs,
        error,
        result.held_bytes,
        result.tallies,
        result.has_more,
        result.held_checksum,
    ]


def unpack_result(packed: Sequence[Any], data: Sequence[memoryview]) -> Result:
    scan, counts, seconds, rows, bad_rows, violations, outputs, error, held_bytes, tallies, has_more, checksum = packed
    if isinstance(error, str):
        error = BrewerBug(error)
    elif error is not None:
        kind, message, place, hint = error
        error = _ERRORS[kind](message, Place(*place), hint)
    return Result(
        ScanResult(*scan),
        counts,
        seconds,
        rows,
        list(map(BadRow._make, bad_rows)),
        list(map(Violation._make, violations)),
        [
            Emitted(channel, view, *rest)._replace(shelved=shelved and Shelved(*shelved), description=description)
            for (channel, *rest, shelved, description), view in zip(outputs, data, strict=True)
        ],
        error,
        held_bytes,
        list(map(Tally._make, tallies)),
        has_more,
        checksum,
    )


def is_well_formed(result: Result, program: Program) -> bool:
    """Whether a result from another host has the types and ranges that the coordinator relies on."""
    scan, error, shared_output = result.scan, result.error, program.shared_output
    shelved = [output.shelved for output in result.outputs if output.shelved is not None]
    numbers = [
        *(number for each in shelved for number in (each.number, each.start, each.file_bytes)),
        *(*scan.lines, scan.begin, scan.end, result.held_bytes, *result.counts.values(), *result.rows),
        *(bad_row.origin for bad_row in result.bad_rows),
        *(number for violation in result.violations for number in (violation.rows, *violation.first_origins)),
        *(number for tally in result.tallies for number in (tally.channel, tally.rows, tally.origin or 0)),
        *(
            number
            for output in result.outputs
            for number in (output.channel, output.rows, output.placed_bytes, *output.offsets)
        ),
    ]
    texts = [
        *result.counts,
        *(text for bad_row in result.bad_rows for text in bad_row[1:6]),
        *(text for violation in result.violations for text in (violation.step, violation.rule)),
        *(text for tally in result.tallies for text in (tally.kind, tally.example)),
        *((error.message, error.hint) if isinstance(error, BreweryError) else ()),
    ]
    return (
        all(isinstance(number, int) and number >= 0 for number in numbers)
        and all(text is None or isinstance(text, str) for text in texts)
        and isinstance(scan.findings, bytes)
        and all(isinstance(each.etag, str) for each in shelved)
        and all(output.channel == program.shelved_channel for output in result.outputs if output.shelved)
        and all(isinstance(seconds, float) for seconds in result.seconds)
        and max(len(result.seconds), len(result.rows)) <= len(program.instructions) + 1
        and all(output.channel < len(program.instructions) for output in result.outputs)
        and all(tally.channel < len(program.instructions) for tally in result.tallies)
        and all(
            shared_output and shared_output.channel == output.channel
            for output in result.outputs
            if output.placed_bytes
        )
        and all(
            isinstance(output.description, bytes)
            and (output.offsets or (shared_output and shared_output.channel == output.channel))
            for output in result.outputs
            if output.description is not None
        )
        and (shared_output is not None or not result.held_bytes)
    )


_ERRORS = {kind.__name__: kind for kind in (errors.JobError, errors.DataError, errors.OutsideError, BreweryError)}
