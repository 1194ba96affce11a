"""How joins are done. The left side gives the order of the rows, so it is always the one that streams.

The right side is stored and measured. If it is small, it goes to every brewer, and otherwise both sides' keys are
shuffled by hash. Where the left side is much the smaller, its keys are read ahead, and only the right side's rows that
have one of them are stored. So the table that brewers index is never much larger than the smaller side calls for.
"""

from __future__ import annotations

from brewery.coordinator.run import stored_inputs
from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.pipelines import Stream
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.coordinator.run.shuffles import MAX_GROWTH, Shuffles, read_back, unordered
from brewery.errors import DataError
from brewery.ops.combine.join import CrossJoin, JoinBlock, JoinPartition, KeepMatches
from brewery.ops.group.aggregate import Reduce
from brewery.ops.keys import key_type
from brewery.ops.shuffle.arrow_blocks import table_format
from brewery.ops.shuffle.routing import ByHash, Unmatched
from brewery.piece import BATCH_BYTES, total_size
from brewery.plan import nodes
from brewery.plan.strategies import BROADCAST, max_broadcast_bytes

_MUCH_SMALLER = 8


def join(node: nodes.JoinNode, rows: Stream, right: Stream, shuffles: Shuffles, budget: Budget) -> tuple[Stream, str]:
    """The joined rows, and the strategy. The right side counts first, so that its bad rows come first in any case."""
    settings = node.how, node.keys, node.right_keys, node.names
    limit = max_broadcast_bytes(budget.total_bytes)
    keep_matches = _keep_matches(node, rows, right, shuffles, limit)
    first = "keep the right side's rows that have a left key, then " if keep_matches else ""
    right = right.then(keep_matches) if keep_matches else right
    if node.how in ("semi", "anti") and all(key_type(each.type) == each.type for each in right.schema.values()):
        right = right.then(Reduce(node.right_keys, []))  # One row with each key is enough.

    # Stored whole, the table is quickest for brewers to take up. It is cut into partitions only if it must be.
    size, count = right.size_bytes, shuffles.hash_count(total_size([rows.size_bytes, right.size_bytes]))
    share = 1 if budget.has_scratch_bucket else _likely_share(right)
    if keep_matches or (size is not None and size * share <= limit):
        whole = shuffles.store(right, format=table_format(right.schema))
        has_grown = whole.size_bytes > MAX_GROWTH * (size or 0)
        if (whole.size_bytes if has_grown else min(whole.size_bytes, size or 0)) <= limit:
            return rows.then(JoinBlock(*settings, whole.block())), first + BROADCAST
        right = read_back(right, whole)
        count = max(count, shuffles.hash_count(whole.size_bytes)) if has_grown else count
    stored = shuffles.store(right, ByHash(node.right_keys), count)
    if stored.size_bytes <= limit:
        return rows.then(JoinBlock(*settings, stored.block())), first + BROADCAST

    def compute(narrow: Stream, store: ShuffleStore) -> Stream:
        return unordered(narrow, stored_inputs.paired_partitions(store, shuffles.gathered(stored))).then(
            JoinPartition(*settings)
        )

    unmatched: Unmatched = "dropped" if node.how == "unmatched" else "filtered"
    added = {name: right.schema[name] for name in node.names}
    joined = shuffles.by_hash(rows, node.keys, [], compute, added, unmatched, count=count)
    return joined, f"{first}shuffle keys by hash"


def cross_join(node: nodes.CrossJoinNode, rows: Stream, right: Stream, shuffles: Shuffles) -> Stream:
    too_many = DataError(
        f"the cross join would make more than {node.max_rows:,} rows", hint="Raise `max_rows` if that is meant."
    )
    others = shuffles.store(right, limit=(node.max_rows, too_many))
    rows = rows.scaled(max(1 / max(others.rows, 1), 1 / 64))
    store = shuffles.store(rows, origins=True, limit=(node.max_rows // max(others.rows, 1), too_many))
    rows = read_back(rows, store)
    return rows.scaled(1 / max(others.rows, 1)).then(CrossJoin(others.block()))


def _likely_share(right: Stream) -> float:
    """How much of its input the stored table will take, on the hopeful side.

    If it takes more and must be cut after all, it is stored a second time. That costs too much in a bucket.
    """
    reader = right.pipelines[0].input.reader
    if not reader or reader.is_columnar or len(right.schema) >= len(reader.schema):
        return 1
    return len(right.schema) / len(reader.schema) / 2


def _keep_matches(
    node: nodes.JoinNode, rows: Stream, right: Stream, shuffles: Shuffles, limit: int
) -> KeepMatches | None:
    right_bytes = limit if right.size_bytes is None else right.size_bytes
    is_worth_a_stage = right_bytes >= min(4 * BATCH_BYTES, limit)
    if rows.size_bytes is None or _MUCH_SMALLER * rows.size_bytes > right_bytes or not is_worth_a_stage:
        return None
    if not rows.replays:
        return None
    keys = rows.select(*node.keys)
    store = shuffles.read_ahead(keys, table_format(keys.schema), limit)
    return KeepMatches("semi", node.right_keys, node.keys, [], store.block()) if store else None
