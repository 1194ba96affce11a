"""The one way in which rows meet: a shuffle.

One stage cuts each batch into partitions, and stores them as blocks. The next takes each partition whole, from all the
blocks. Brewers never talk to each other; see `shuffle_store.py`. There are two patterns.

`by_range` moves whole rows, for nodes that reorder them. A sample gives splitters, so that partition 0 has the least
keys, partition 1 the next, and so on. Sorting each partition then sorts the table.

`by_hash` is for nodes that keep the order of the rows. Only the columns that are needed travel, with each row's
address. To number the rows of each key, for example:

    stage 1   task 0 has the keys a, b and task 1 has a      it sends (a, 0:0), (b, 0:1) and (a, 1:0), by the key's hash
    stage 2   one task has all of a, and numbers those rows  it sends (0:0, 1) and (1:0, 2), by the address
    stage 3   task 1 reads its piece again                   it gives its row 0 the number 2

So wide rows are never moved, and need no sorting back into their order.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from brewery.coordinator.run import stored_inputs
from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Stream
from brewery.coordinator.run.samples import Sampler, is_one_batch, sample_by_size, sample_of
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.coordinator.run.stages import Stages
from brewery.errors import BreweryError, DataError
from brewery.ops.base import Op
from brewery.ops.shuffle.blocks import Block, Format
from brewery.ops.shuffle.routing import (
    ROW,
    TASK_INDEX,
    AddRowAddress,
    Attach,
    AttachInTurns,
    ByColumn,
    ByHash,
    NumberRows,
    Router,
    Unmatched,
    WriteBlocks,
)
from brewery.ops.shuffle.sort import TURN, ByRange, Order, PickSplitters, SortBatch
from brewery.ops.work import Emitted
from brewery.piece import BATCH_BYTES, Segment
from brewery.schema import FLOAT, INT, Column, Schema, Type
from brewery.wire.messages import Result, Task

_USUAL_MAX_PARTITIONS = 512
"""Every chunk has a block for every partition, so there are more only where memory demands it."""
_USUAL_MAX_IN_BUCKET = 16
"""In a bucket, each part of a block costs a request."""
_WORKING_BYTES_PER_BYTE = 10
"""About how much memory a brewer needs to work on a partition, for each byte of its text."""
MAX_GROWTH = 8
"""Stored rows may be this many times the size of their input without any step having multiplied them."""
_MAX_IMBALANCE = 8
"""A partition may be this many times the size of the average one by chance."""
_RESULTS_SHARE = 8
"""A task takes its results at once if the memory is this many times their size."""
_ADDRESS = {TASK_INDEX: Column(INT), ROW: Column(INT)}


class _TooLarge(Exception):
    pass


class Shuffles:
    def __init__(self, stages: Stages, budget: Budget, keeps_rejects: bool) -> None:
        self._stages = stages
        self._budget = budget
        self._keeps_rejects = keeps_rejects

    def store(
        self,
        rows: Stream,
        router: Router | None = None,
        count: int = 1,
        *,
        origins: bool = False,
        is_sample: bool = False,
        limit: tuple[int, BreweryError] | None = None,
        format: Format | None = None,
    ) -> ShuffleStore:
        """Run a stage, and keep its rows. `limit` is the most rows to take, and what to raise past that."""
        format = format or Format.of(rows.schema, origins, origins and self._keeps_rejects)
        store = ShuffleStore(format, count, self._budget)

        def receive(output: Emitted) -> None:
            store.put(output)
            if limit and store.rows > limit[0]:
                raise limit[1]

        rows = rows.then(WriteBlocks(store.format, router, count), receiver=receive)
        self._stages.run(rows, is_sample=is_sample, shelves=None if is_sample else store.shelves)
        return store

    def gathered(self, store: ShuffleStore) -> ShuffleStore:
        """Prepare a store for being read by partition. Its blocks may change, but no partition does."""
        if store.shelves.are_shared:
            from brewery.coordinator.run.gathering import gather

            gather(store, self._stages)
        return store

    def read_ahead(self, rows: Stream, format: Format, max_bytes: int) -> ShuffleStore | None:
        """Store rows that will be read again, and count only then. Return None if that fails, or takes too much."""
        store = ShuffleStore(format, 1, self._budget)

        def receive(output: Emitted) -> None:
            store.put(output)
            if store.size_bytes > max_bytes:
                raise _TooLarge

        rows = rows.each(lambda pipeline: replace(pipeline, input=pipeline.input.afresh()))
        rows = rows.then(WriteBlocks(format), receiver=receive)
        try:
            self._stages.run(rows, is_sample=True, stops_at_error=True, shelves=store.shelves)
        except (_TooLarge, DataError):
            return None
        return store

    def stored(self, rows: Stream, *, origins: bool) -> Stream:
        """The same rows, of a known size, and cheap to read again."""
        in_order = len(rows.pipelines) == 1 and rows.pipelines[0].in_order
        return Stream.of(
            rows.node, rows.schema, stored_inputs.in_sequence(self.store(rows, origins=origins)), in_order=in_order
        )

    def collect(self, rows: Stream, *, is_sample: bool = False) -> Block:
        """All rows of a small table, for a later stage's program."""
        return self.store(rows, is_sample=is_sample).block()

    def replayable(self, rows: Stream) -> Stream:
        """The same rows, for several stages to read. They are stored only if making them again would be costly."""
        if not rows.replays:
            rows = self.stored(rows, origins=True)
        for pipeline in rows.pipelines:
            pipeline.input.keeps_tasks = True
            if pipeline.last:
                pipeline.last.is_shared = True
        return rows

    def by_range(self, rows: Stream, order: Order, *, spread_ties: bool, origins: bool) -> ShuffleStore:
        """Store the rows in partitions whose keys follow each other in `order`. Within one they keep their order."""
        if rows.size_bytes is None:
            rows = self.stored(rows, origins=origins)
        store = self._by_range(rows, order, spread_ties, origins)
        if order.keys and self._has_outgrown(rows, store):
            store = self._by_range(read_back(rows, store), order, spread_ties, origins)
        if spread_ties and self._is_lopsided(store):
            store = self._by_range(read_back(rows, store), order, spread_ties, origins, sample_by_size)
        return store

    def _is_lopsided(self, store: ShuffleStore) -> bool:
        """Whether the sample has misled, as it does if the rows with some keys are far longer than the others."""
        sizes = store.sizes()
        return max(sizes) * len(sizes) > _MAX_IMBALANCE * sum(sizes) and not self.fit_in_memory(sizes)

    def _has_outgrown(self, rows: Stream, store: ShuffleStore) -> bool:
        """Whether steps such as a join have made far more of the input than its partitions were counted for."""
        return store.size_bytes > MAX_GROWTH * (rows.size_bytes or 0) and not self.fit_in_memory(store.sizes())

    def _by_range(
        self, rows: Stream, order: Order, spread_ties: bool, origins: bool, sample: Sampler = sample_of
    ) -> ShuffleStore:
        count = self.partition_count(rows.size_bytes)
        if count == 1 or not order.keys:
            return self.store(rows, origins=origins)
        if (keys := sample(rows, order.keys, count)) is None:
            rows = self.stored(rows, origins=origins)
            keys = sample(rows, order.keys, count := self.partition_count(rows.size_bytes))
            assert keys
        if not is_one_batch(keys):
            keys = partitions(keys, self.store(keys, is_sample=True))
        keys = keys.then(PickSplitters(order, count), {**keys.schema, TURN: Column(FLOAT)})
        splitters = self.collect(keys, is_sample=True)
        return self.gathered(self.store(rows, ByRange(order, splitters, spread_ties), count, origins=origins))

    def regrouped(self, rows: Stream, store: ShuffleStore, keys: Sequence[str]) -> Stream:
        """The rows of a store with one partition, in batches of whole groups that follow the order of the keys."""
        if keys and self.partition_count(store.size_bytes) > 1:
            store = self.by_range(read_back(rows, store), Order.ascending(keys), spread_ties=False, origins=False)
        return partitions(rows, store)

    def by_hash(
        self,
        rows: Stream,
        keys: Sequence[str],
        reads: Sequence[str],
        compute: Callable[[Stream, ShuffleStore], Stream],
        results: Schema,
        unmatched: Unmatched,
        *,
        before: Sequence[Op] = (),
        count: int | None = None,
        likely_types: Mapping[str, Type] | None = None,
    ) -> Stream:
        """Add `results` to each row, which depend on the other rows with its keys.

        `compute` gets the stored keys, columns `reads` and addresses, and returns a stream with addresses and results.
        The ops `before` may thin out each batch before it travels.
        """

        def send(rows: Stream) -> tuple[Stream, ShuffleStore]:
            narrow = rows.select(*keys, *reads)
            narrow = narrow.then(AddRowAddress(), {**narrow.schema, **_ADDRESS})
            for op in before:
                narrow = narrow.then(op)
            return narrow, self.store(narrow, ByHash(keys), count or (self.hash_count(rows.size_bytes) if keys else 1))

        narrow, store = send(rows := self.replayable(rows))
        if rows.size_bytes is not None and self._has_outgrown(rows, store):
            # A task gets back the results for all its rows at once, so tasks are cut from the rows as they are now.
            narrow, store = send(rows := self.replayable(self.stored(rows, origins=True)))
        tasks = self._stages.latest_tasks

        def send_back(computed: Stream) -> ShuffleStore:
            computed = replace(computed, schema={ROW: _ADDRESS[ROW], **results})
            return self.store(computed, ByColumn(TASK_INDEX), max(sum(map(len, tasks)), 1))

        sent_back = send_back(compute(narrow, self.gathered(store)))
        most = max(sent_back.sizes())
        if in_turns := bool(results) and unmatched != "kept" and most > self._budget.total_bytes // _RESULTS_SHARE:
            del sent_back
            sent_back = send_back(self._by_address(replace(compute(narrow, store), schema={**_ADDRESS, **results})))
        else:
            self.gathered(sent_back)
        attach = (AttachInTurns if in_turns else Attach)(list(results), unmatched, likely_types or {})
        return _with_results(rows, tasks, sent_back, in_turns).then(attach, {**rows.schema, **results})

    def _by_address(self, results: Stream) -> Stream:
        """Sort results, so that a task whose rows have very many can take them a batch at a time."""
        order = Order.ascending(list(_ADDRESS))
        results = self.stored(results.each(lambda pipeline: replace(pipeline, any_order=False)), origins=False)
        return partitions(results, self.by_range(results, order, spread_ties=True, origins=False)).then(
            SortBatch(order)
        )

    def numbered(self, rows: Stream, name: str) -> Stream:
        """Add each row's position in the table. One stage counts the rows of each task, and tells it where to start."""
        rows, heights = self.replayable(rows), [0]

        def count_rows(result: Result, channel: int) -> bool:
            heights[-1] += result.rows[channel + 1] if result.rows else 0
            heights.extend([] if result.has_more else [0])
            return False

        self._stages.run(rows, sift=count_rows)
        lines = [b"%d\n" % start for start in accumulate(heights, initial=0)]
        starts = ShuffleStore(Format.of({ROW: _ADDRESS[ROW]}), len(lines), self._budget)
        starts.put(Emitted(0, memoryview(b"".join(lines)), len(lines), list(accumulate(map(len, lines), initial=0))))
        return _with_results(rows, self._stages.latest_tasks, starts).then(NumberRows(name))

    def hash_count(self, size_bytes: int | None) -> int:
        """The number of partitions by hash. Unlike ranges, they shape no output, so this may depend on the storage."""
        usual_max = _USUAL_MAX_IN_BUCKET if self._budget.has_scratch_bucket else _USUAL_MAX_PARTITIONS
        return self.partition_count(size_bytes, usual_max)

    def partition_count(self, size_bytes: int | None, usual_max: int = _USUAL_MAX_PARTITIONS) -> int:
        if size_bytes is None:
            return _USUAL_MAX_PARTITIONS
        count = min(size_bytes // self._stages.chunk_bytes(size_bytes), usual_max)
        return max(count, size_bytes // max(self._usual_partition_bytes, BATCH_BYTES), 1)

    def fit_in_memory(self, sizes: Sequence[int]) -> bool:
        """Whether the brewers' half of the memory holds all the oversized partitions at once."""
        oversized = sum(size for size in sizes if size > 2 * self._usual_partition_bytes)
        return oversized * _WORKING_BYTES_PER_BYTE <= self._budget.total_bytes // 2

    @property
    def _usual_partition_bytes(self) -> int:
        return self._budget.total_bytes // 128


def partitions(rows: Stream, store: ShuffleStore) -> Stream:
    """The stored rows, in batches of whole partitions. If they have lost their origins, they are to be renumbered."""
    has_origins = store.format.has_origins
    input = stored_inputs.whole_partitions(store, () if has_origins else result_segments(rows.node.step))
    return Stream.of(rows.node, rows.schema, input, in_order=not has_origins)


def read_back(rows: Stream, store: ShuffleStore) -> Stream:
    """The stored rows, one partition after another, in batches that may end within a partition."""
    return Stream.of(rows.node, rows.schema, stored_inputs.in_sequence(store), in_order=False)


def unordered(rows: Stream, input: StageInput) -> Stream:
    """Stored rows that carry their addresses, so that their tasks may end in any order."""
    return Stream.of(rows.node, rows.schema, input, in_order=False, any_order=True)


def result_segments(step: str | None) -> list[Segment]:
    return [Segment(f"the result of step {step}", None, "row")]


def _with_results(
    rows: Stream, tasks: Sequence[Sequence[Task]], results: ShuffleStore, in_batches: bool = False
) -> Stream:
    """The same tasks again, each with the partition of `results` that has its position."""
    pipelines = (
        replace(pipeline, input=stored_inputs.with_results(pipeline.input, own, results, in_batches))
        for pipeline, own in zip(rows.pipelines, tasks, strict=True)
    )
    return replace(rows, pipelines=tuple(pipelines))
