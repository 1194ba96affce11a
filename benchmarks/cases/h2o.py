"""The ten group-by questions and five join questions of H2O.ai's db-benchmark (github.com/h2oai/db-benchmark).

The tables follow its description for 10 million rows in random order, with no missing values. The questions ask for no
order, so the peers need not keep one.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.case import Case, Step
from benchmarks.cases import FORMATS, aggregate, calculate, cast, keep, select, versus
from benchmarks.cases.files import ParquetInput
from benchmarks.formats import Ids, Input, Shape

ROWS = 10_000_000
GROUPS = 100  # The number of large groups, and the mean size of a small one.
SMALL_ROWS, MEDIUM_ROWS = 10, 10_000
GROUP_TYPES = {"id4": "int", "id5": "int", "id6": "int", "v1": "int", "v2": "int", "v3": "float"}


@dataclass(frozen=True)
class CsvTable(Input):
    """A table that is made in one batch, because the range of its keys depends on its length."""

    def batch_rows(self) -> int:
        return sys.maxsize


@dataclass(frozen=True)
class ParquetTable(CsvTable, ParquetInput):
    suffix: str = ".parquet"


def h2o_groups(rng: Generator, ids: Ids) -> pl.DataFrame:
    def up_to(most: int) -> pl.Series:
        return pl.Series(rng.integers(1, most + 1, len(ids)))

    small_groups = max(1, len(ids) // GROUPS)
    return pl.DataFrame(
        {
            "id1": _label(up_to(GROUPS), 3),
            "id2": _label(up_to(GROUPS), 3),
            "id3": _label(up_to(small_groups), 10),
            "id4": up_to(GROUPS),
            "id5": up_to(GROUPS),
            "id6": up_to(small_groups),
            "v1": up_to(5),
            "v2": up_to(15),
            "v3": _measures(rng, len(ids)),
        }
    )


def h2o_left(rng: Generator, ids: Ids) -> pl.DataFrame:
    return _join_table(rng, len(ids), [SMALL_ROWS, MEDIUM_ROWS, len(ids)], is_left=True)


def h2o_small(rng: Generator, ids: Ids) -> pl.DataFrame:
    return _join_table(rng, len(ids), [SMALL_ROWS], is_left=False)


def h2o_medium(rng: Generator, ids: Ids) -> pl.DataFrame:
    return _join_table(rng, len(ids), [SMALL_ROWS, MEDIUM_ROWS], is_left=False)


def h2o_big(rng: Generator, ids: Ids) -> pl.DataFrame:
    return _join_table(rng, len(ids), [SMALL_ROWS, MEDIUM_ROWS, len(ids)], is_left=False)


def _join_table(rng: Generator, rows: int, key_counts: Sequence[int], *, is_left: bool) -> pl.DataFrame:
    """Integer keys from `id1` on, the same keys as text from `id4` on, and a measure."""
    keys = [_keys(rng, rows, count, is_left=is_left) for count in key_counts]
    return pl.DataFrame(
        {f"id{number}": key for number, key in enumerate(keys, 1)}
        | {f"id{number}": _label(key) for number, key in enumerate(keys, 4)}
        | {"v1" if is_left else "v2": _measures(rng, rows)}
    )


def _keys(rng: Generator, rows: int, count: int, *, is_left: bool) -> pl.Series:
    """Each of `count` keys comes at least once, if the rows allow. The other side has nine in ten of them."""
    pool = np.random.default_rng(count).permutation(count + count // 10) + 1  # Both sides draw the same pool.
    own = pool[:count] if is_left else pool[-count:]
    repeats = rng.choice(own, max(0, rows - count))
    return pl.Series(rng.permutation(np.concatenate([own, repeats]))[:rows])


def _label(numbers: pl.Series, digits: int = 0) -> pl.Series:
    return "id" + numbers.cast(pl.String).str.zfill(digits)


def _measures(rng: Generator, rows: int) -> pl.Series:
    return pl.Series(rng.uniform(0, 100, rows).round(6))


def _table(shape: Shape, format: str) -> Input:
    """The two lookup tables keep their size at any scale."""
    rows = {h2o_small: SMALL_ROWS, h2o_medium: MEDIUM_ROWS}.get(shape, ROWS)
    return (ParquetTable if format == "parquet" else CsvTable)(shape, rows, scales=rows == ROWS)


def _group(number: int, steps: Sequence[Step], polars: str, sql: str, sums: Sequence[str] = ()) -> Iterator[Case]:
    """From CSV, the job first casts the numbers that its steps name."""
    types = {name: kind for name, kind in GROUP_TYPES.items() if name in str(steps)}
    for format in FORMATS:
        name, table = f"h2o-group-{number}-{format}", _table(h2o_groups, format)
        job = [cast(**types), *steps] if format == "csv" else steps
        yield versus(name, table, job, polars, sql, None, schema=types, float_sums=sums, ordered_by=())


def _join(number: int, right: Shape, key: str, how: str) -> Iterator[Case]:
    """From CSV, only an integer key is cast. The other columns pass through as text."""
    join = {"join": {"right": "other", "key": key, "how": how}}
    added = [name for name in _table(right, "csv").columns if name != key]
    columns = ", ".join(f"b.{name}" if name == "v2" else f"b.{name} AS {name}_r" for name in added)
    for format in FORMATS:
        yield versus(
            f"h2o-join-{number}-{format}",
            _table(h2o_left, format),
            [cast(**{key: "int"}), join] if format == "csv" and key != "id5" else [join],
            f"main.join(other, on='{key}', how='{how}', suffix='_r')",
            f"SELECT a.*, {columns} FROM $main a {how.upper()} JOIN $other b USING ({key})",
            None,
            other=_table(right, format),
            schema={"v1": "float", "v2": "float"} if format == "parquet" else {},
            ordered_by=(),
        )


ALL_KEYS = ["id1", "id2", "id3", "id4", "id5", "id6"]

CASES = [
    *_group(
        1,
        [aggregate("id1", v1="sum v1")],
        "main.group_by('id1').agg(pl.sum('v1'))",
        "SELECT id1, sum(v1) AS v1 FROM $main GROUP BY ALL",
    ),
    *_group(
        2,
        [aggregate("id1", "id2", v1="sum v1")],
        "main.group_by('id1', 'id2').agg(pl.sum('v1'))",
        "SELECT id1, id2, sum(v1) AS v1 FROM $main GROUP BY ALL",
    ),
    *_group(
        3,
        [aggregate("id3", v1="sum v1", v3="mean v3")],
        "main.group_by('id3').agg(pl.sum('v1'), pl.mean('v3'))",
        "SELECT id3, sum(v1) AS v1, avg(v3) AS v3 FROM $main GROUP BY ALL",
        ["v3"],
    ),
    *_group(
        4,
        [aggregate("id4", v1="mean v1", v2="mean v2", v3="mean v3")],
        "main.group_by('id4').agg(pl.mean('v1', 'v2', 'v3'))",
        "SELECT id4, avg(v1) AS v1, avg(v2) AS v2, avg(v3) AS v3 FROM $main GROUP BY ALL",
        ["v1", "v2", "v3"],
    ),
    *_group(
        5,
        [aggregate("id6", v1="sum v1", v2="sum v2", v3="sum v3")],
        "main.group_by('id6').agg(pl.sum('v1', 'v2', 'v3'))",
        "SELECT id6, sum(v1) AS v1, sum(v2) AS v2, sum(v3) AS v3 FROM $main GROUP BY ALL",
        ["v3"],
    ),
    *_group(
        6,
        [aggregate("id4", "id5", median_v3="median v3", sd_v3="std v3")],
        "main.group_by('id4', 'id5').agg(median_v3=pl.median('v3'), sd_v3=pl.std('v3'))",
        "SELECT id4, id5, median(v3) AS median_v3, stddev(v3) AS sd_v3 FROM $main GROUP BY ALL",
        ["median_v3", "sd_v3"],
    ),
    *_group(
        7,
        [aggregate("id3", v1="max v1", v2="min v2"), calculate("range_v1_v2", "v1 - v2"), select("id3", "range_v1_v2")],
        "main.group_by('id3').agg(range_v1_v2=pl.max('v1') - pl.min('v2'))",
        "SELECT id3, max(v1) - min(v2) AS range_v1_v2 FROM $main GROUP BY ALL",
    ),
    *_group(
        8,
        [
            {
                "window": {
                    "partition_by": "id6",
                    "order_by": [{"col": "v3", "desc": True}],
                    "columns": {"place": {"func": "row_number"}},
                }
            },
            keep("place <= 2"),
            select("id6", "v3"),
        ],
        "main.group_by('id6').agg(col('v3').top_k(2)).explode('v3')",
        "SELECT id6, unnest(max(v3, 2)) AS v3 FROM $main GROUP BY id6",
    ),
    # `aggregate` has no correlation, so the job works it out from sums. Where it is undefined, all write no value.
    *_group(
        9,
        [
            calculate("product", "v1 * v2"),
            aggregate("id2", "id4", n="size v1", x="sum v1", y="sum v2", xy="sum product", sx="std v1", sy="std v2"),
            calculate("r2", "((n * xy - x * y) / (n * (n - 1) * sx * sy)) ** 2"),
            select("id2", "id4", "r2"),
        ],
        "main.group_by('id2', 'id4').agg(r2=pl.corr('v1', 'v2') ** 2).fill_nan(None)",
        "SELECT id2, id4, nullif(corr(v1, v2) ** 2, 'nan') AS r2 FROM $main GROUP BY ALL",
        ["r2"],
    ),
    *_group(
        10,
        [aggregate(*ALL_KEYS, v3="sum v3", count="size v3")],
        f"main.group_by({ALL_KEYS}).agg(pl.sum('v3'), count=pl.len())",
        f"SELECT {', '.join(ALL_KEYS)}, sum(v3) AS v3, count(*) AS count FROM $main GROUP BY ALL",
        ["v3"],
    ),
    *_join(1, h2o_small, "id1", "inner"),
    *_join(2, h2o_medium, "id2", "inner"),
    *_join(3, h2o_medium, "id2", "left"),
    *_join(4, h2o_medium, "id5", "inner"),
    *_join(5, h2o_big, "id3", "inner"),
]
