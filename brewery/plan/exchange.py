"""The one way in which rows meet: brewers cut them into partitions, the coordinator shelves those, and a new stage
takes each partition whole. Brewers never talk to each other, and need no shared disk.

Two patterns are built on it. `by_range` moves whole rows, for steps that reorder them. `ask` moves only the columns
that a question needs, and sends each answer home to its row, for steps that keep the order.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from brewery.errors import BreweryError
from brewery.ops.base import Op
from brewery.ops.order.sort import ByRange, Order, PickSplitters, SortBatch
from brewery.ops.rows.guards import GuardText
from brewery.ops.shuffle.blocks import Block, Format
from brewery.ops.shuffle.flow import Quietly, Renumber
from brewery.ops.shuffle.routing import HOME, ROW, AddRowAddress, Attach, ByColumn, ByHash, Router, Store, Unanswered
from brewery.ops.work import Emitted
from brewery.piece import BATCH_BYTES, Segment, total_size
from brewery.plan.engine import Engine, Feed, Leg, Planned
from brewery.plan.feeds import Answered, InOrder, LargestFirst, Only, Paired, Partitions, Replay
from brewery.plan.shelf import Shelf
from brewery.plan.table import Table
from brewery.schema import INT, Column, Schema, Type

_USUAL_MAX_PARTITIONS = 512
"""Every chunk has a block for every partition, so there are more only where memory demands it."""
_GLIMPSES_PER_PARTITION = 4
_WORKING_BYTES_PER_BYTE = 10
"""About how much memory a brewer needs to work on a partition, for each byte of its text."""
ADDRESS = {HOME: Column(INT), ROW: Column(INT)}


def shelve(
    table: Table,
    router: Router | None = None,
    count: int = 1,
    *,
    origins: bool = False,
    counts: bool = True,
    limit: tuple[int, BreweryError] | None = None,
) -> Shelf:
    """Run the table, and keep its rows. `limit` is the most rows to take, and what to raise past that."""
    shelf = Shelf(Format.of(table.schema, origins, origins and table.engine.keeps_rejects), count, table.engine.budget)

    def receive(output: Emitted) -> None:
        shelf.put(output)
        if limit and shelf.rows > limit[0]:
            raise limit[1]

    table.then(Store(shelf.format, router, count), receiver=receive).run(counts=counts)
    return shelf


def fed_by(table: Table, feed: Feed, *, in_order: bool = False) -> Table:
    return replace(table, legs=(Leg(feed, in_order=in_order),))


def stored(table: Table, *, origins: bool = True) -> Table:
    """The same rows, of a known size, and cheap to read again."""
    in_order = len(table.legs) == 1 and table.legs[0].in_order
    return fed_by(table, InOrder(shelve(table, origins=origins)), in_order=in_order)


def gathered(table: Table, *, counts: bool = True) -> Block:
    """All rows of a small table, for a later stage's program."""
    return shelve(table, counts=counts).block()


def whole(table: Table, *, counts: bool = True) -> Table:
    """The same rows in one batch, even if there are none. Add `Renumber` before any op that can find a fault."""
    return fed_by(table, Partitions(shelve(table, counts=counts), result_segments(table)), in_order=True)


def renumbered(table: Table) -> Table:
    return table.then(Renumber())


def result_segments(table: Table) -> list[Segment]:
    return [Segment(f"the result of step {table.step}", None, "row")]


def twice(table: Table) -> tuple[Table, Table]:
    """Two tables of the same rows, cut into the same tasks. The second may be run often, after the first."""
    if not all(leg.replays for leg in table.legs):
        table = stored(table)
    # A leg that already keeps a log is the first of another pair, whose second needs that same log filled.
    first = [replace(leg, log=[]) if leg.log is None else leg for leg in table.legs]
    again = [
        Leg(
            Replay(leg),
            (Planned(Quietly([op for op, _, _ in leg.ops if not isinstance(op, GuardText)]), table.step),),
            leg.in_order,
            other_origins=leg.other_origins,
        )
        for leg in first
    ]
    return replace(table, legs=tuple(first)), replace(table, legs=tuple(again))


def by_range(table: Table, order: Order, *, spread_ties: bool, origins: bool) -> Table:
    """Cut the rows into batches whose keys follow each other in `order`. Within a batch they keep their input order.

    Without `origins`, the rows are to be renumbered.
    """
    if table.size_bytes is None:
        table = stored(table, origins=origins)
    count, router = partition_count(table), None
    if count > 1 and order.keys and not table.engine.rehearsing:
        if (sample := _spread_sample(table, count)) is None:
            table = stored(table, origins=origins)
            sample = _spread_sample(table, count := partition_count(table))
        assert sample
        keys = whole(sample.select(order.keys), counts=False) if len(sample.legs) > 1 else sample
        splitters = gathered(keys.select(order.keys).then(PickSplitters(order, count)), counts=False)
        router = ByRange(order, splitters, spread_ties)
    shelf = shelve(table, router, count if router else 1, origins=origins)
    return fed_by(table, Partitions(shelf, () if origins else result_segments(table)), in_order=not origins)


def sort(table: Table, order: Order) -> Table:
    ranged = by_range(table, order, spread_ties=True, origins=table.needs_origins).then(SortBatch(order))
    return ranged if table.needs_origins else renumbered(ranged)


def ask(
    table: Table,
    keys: Sequence[str],
    about: Sequence[str],
    question: Sequence[Op],
    answers: Schema,
    *,
    partner: tuple[Table, Sequence[str]] | None = None,
    before: Sequence[Op] = (),
    unanswered: Unanswered = "filtered",
    likely_types: Mapping[str, Type] | None = None,
    if_too_large: Callable[[Table], Table] | None = None,
) -> Table:
    """Add `answers` to each row, which depend on other rows with the same keys.

    The ops of `question` get the keys, the columns `about` and each row's address, in input order, with no key split
    between batches. They return the address and the answers, and cannot reject a row.
    A `partner` is a second table and its keys, whose matching rows they find in `work.partner`.
    The ops `before` may thin out each batch before it travels. If one key has more rows than a brewer should hold,
    `if_too_large` answers in place of `question`, from batches that keep only the order within each key.
    """
    first, again = twice(table)
    narrow = first.select(dict.fromkeys([*keys, *about])).adding(AddRowAddress(), ADDRESS)
    count = partition_count(first, partner[0] if partner else None) if keys else 1
    shelf = shelve(reduce(Table.then, before, narrow), ByHash(keys), count)
    feed = Paired(shelf, shelve(partner[0], ByHash(partner[1]), count)) if partner else LargestFirst(shelf)

    if if_too_large and not _fit_in_memory(shelf.sizes(), table.engine):
        asking = if_too_large(fed_by(narrow, InOrder(shelf)))
    else:
        asking = reduce(Table.then, question, replace(narrow, legs=(Leg(feed, in_order=False, as_done=True),)))
    homes = sum(len(leg.log or ()) for leg in first.legs)
    replies = shelve(replace(asking, schema={ROW: ADDRESS[ROW], **answers}), ByColumn(HOME), max(homes, 1))
    legs = tuple(replace(leg, feed=Answered(leg.feed, replies)) for leg in again.legs)
    return replace(again, legs=legs).adding(Attach(list(answers), unanswered, likely_types or {}), answers)


def partition_count(table: Table, other: Table | None = None) -> int:
    size = total_size([table.size_bytes, other.size_bytes if other else 0])
    if size is None:
        return _USUAL_MAX_PARTITIONS
    count = min(size // table.engine.chunk_bytes(size), _USUAL_MAX_PARTITIONS)
    return max(count, size // max(_largest_partition(table.engine), BATCH_BYTES), 1)


def _largest_partition(engine: Engine) -> int:
    """In bytes of text."""
    return engine.budget.total_bytes // 128


def _fit_in_memory(sizes: Sequence[int], engine: Engine) -> bool:
    """Whether the brewers' half of the memory holds all partitions that common keys have swollen, even at once."""
    swollen = sum(size for size in sizes if size > 2 * _largest_partition(engine))
    return swollen * _WORKING_BYTES_PER_BYTE <= engine.budget.total_bytes // 2


def _spread_sample(table: Table, count: int) -> Table | None:
    legs = []
    for leg in table.legs:
        share = (leg.feed.size_bytes or 0) / (table.size_bytes or 1)
        piece = leg.feed.spread_sample(int(count * _GLIMPSES_PER_PARTITION * share) + 1) if leg.replays else None
        if piece is None:
            return None
        legs.append(Leg(Only(piece), leg.ops))
    return replace(table, legs=tuple(legs))
