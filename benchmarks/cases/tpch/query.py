"""A TPC-H query in three spellings, and the cases that it becomes.

No spelling is tuned. The steps and the Polars query join the tables first and then filter, as the SQL does, and they
carry every column along. Moving filters and dropping columns is left to each engine.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.case import Case, Step
from benchmarks.cases import calculate, cast, versus
from benchmarks.cases.tpch.tables import CsvTable, table
from benchmarks.contenders import Polars

# The price of a line after its discount, for each contender.
NET = calculate("net", "l_extendedprice * (1 - l_discount)")
POLARS_SETUP = "from datetime import date\nnet = col('l_extendedprice') * (1 - col('l_discount'))"
SQL_NET = "l_extendedprice * (1 - l_discount)"


@dataclass(frozen=True)
class Query:
    number: int
    main: str  # The table that the steps start from.
    steps: Sequence[Step]  # As they are for Parquet, which needs no casts.
    polars: str
    sql: str
    float_sums: Sequence[str] = ()

    def case(self, format: str) -> Case:
        names = [self.main, *(step["join"]["right"] for step in self.steps if "join" in step)]
        tables = {name: table(name, format) for name in names}
        sorts = [step["sort"]["by"] for step in self.steps if "sort" in step]
        return versus(
            f"tpch-q{self.number}-{format}",
            tables,
            list(self._with_casts(tables)) if format == "csv" else self.steps,
            Polars(self.polars, setup=POLARS_SETUP),
            self.sql,
            None,
            float_sums=self.float_sums,
            schema={name: kind for each in tables.values() for name, kind in each.schema.items() if kind != "str"},
            # Equal sums can differ in a peer's last digit, and then the later columns do not decide the order.
            ordered_by=sorts[-1][:1] if sorts and sorts[-1][0] in self.float_sums else None,
        )

    def _with_casts(self, tables: Mapping[str, CsvTable]) -> Iterator[Step]:
        """As each table arrives, cast those of its numbers and dates that the steps name. A join casts its own keys."""
        uncast = set(re.findall(r"\w+", str(self.steps)))

        def casts(name: str) -> list[Step]:
            types = {column: kind for column, kind in tables[name].schema.items() if column in uncast and kind != "str"}
            uncast.difference_update(types)
            return [cast(**types)] if types else []

        yield from casts(self.main)
        for step in self.steps:
            yield step
            if "join" in step:
                uncast.difference_update(step["join"]["right_key"])
                yield from casts(step["join"]["right"])


def join(right: str, how: str = "inner", **keys: str) -> Step:
    """Each keyword is a key column of the main rows, and its value is the counterpart in `right`."""
    return {"join": {"right": right, "left_key": list(keys), "right_key": list(keys.values()), "how": how}}
