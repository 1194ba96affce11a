"""The steps as the manual describes them, on lists of dicts. It shares nothing with the engine.

A method takes a step's parameters as a manifest gives them, except that a `Formula` stands for each expression.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from tests.steps.oracle_values import (
    BAD,
    Hopeless,
    converted,
    decimal_kind,
    family,
    plain_zero,
    printed,
    result_kind,
    running,
    scale_of,
    summary,
)


class Formula(NamedTuple):
    text: str
    kind: str
    compute: Callable
    """From all rows, a value for each."""


def line(cells):
    quoted = ['"' + cell.replace('"', '""') + '"' if re.search('[,"\r\n]', cell) else cell for cell in cells]
    return ",".join(quoted if any(quoted) else ['""', *quoted[1:]]) + "\n"


def shifted(values, by, default=None):
    return [values[at - by] if 0 <= at - by < len(values) else default for at in range(len(values))]


def key_of(row, names):
    return tuple(row[name] for name in names)


def grouped(rows, names):
    groups = {}
    for row in rows:
        groups.setdefault(key_of(row, names), []).append(row)
    return groups


def ordered(rows, names, ascending=None):
    for name, up in reversed(list(zip(names, ascending or [True] * len(names), strict=True))):
        known = sorted((row for row in rows if row[name] is not None), key=lambda row: row[name], reverse=not up)
        rows = known + [row for row in rows if row[name] is None]
    return rows


def matches(row, names, groups):
    return [] if None in key_of(row, names) else groups.get(key_of(row, names), [])


@dataclass
class Table:
    kinds: dict
    rows: list
    other: "Table | None" = None
    bad_rows: int = 0
    titles: list = field(default_factory=list)
    """The header, where it repeats a name."""

    def text(self):
        rows = [[printed(row[name]) for name in self.kinds] for row in self.rows]
        return "".join(map(line, [self.titles or list(self.kinds), *rows]))

    def column(self, name):
        return [row[name] for row in self.rows]

    def put(self, name, kind, values):
        self.kinds = {**self.kinds, name: kind}
        self.rows = [{**row, name: value} for row, value in zip(self.rows, values, strict=True)]

    def drop_bad(self):
        good = [row for row in self.rows if BAD not in row.values()]
        self.bad_rows += len(self.rows) - len(good)
        self.rows = good

    def select(self, columns):
        self.kinds = {name: self.kinds[name] for name in columns}
        self.rows = [{name: row.get(name) for name in columns} for row in self.rows]

    def drop(self, columns):
        self.select([name for name in self.kinds if name not in columns])

    def rename(self, mapping):
        self.kinds, *self.rows = (
            {mapping.get(name, name): value for name, value in each.items()} for each in [self.kinds, *self.rows]
        )

    def cast(self, mapping, exact=False):
        for name, kind in mapping.items():
            if kind != self.kinds[name]:
                values = [converted(value, kind) for value in self.column(name)]
                if exact and (self.kinds[name], kind) == ("int", "float"):
                    values = [new if new == old else BAD for old, new in zip(self.column(name), values, strict=True)]
                if exact and (family(self.kinds[name]), kind) == ("decimal", "float"):
                    pairs = zip(self.column(name), values, strict=True)
                    values = [new if old is None or Decimal(repr(new)) == old else BAD for old, new in pairs]
                self.put(name, kind, values)
                self.drop_bad()

    def limit(self, rows):
        self.rows = self.rows[:rows]

    def sample(self, fraction):
        """Only the fractions 0 and 1 say which rows stay."""
        self.rows = self.rows if fraction else []

    def explode(self, column):
        self.kinds = self.kinds | {column: self.kinds[column].removeprefix("list of ")}
        self.rows = [row | {column: item} for row in self.rows for item in row[column] or [None]]

    def flatten(self, columns):
        (name,) = columns
        objects, before = [json.loads(text or "{}") for text in self.column(name)], list(self.kinds)
        keys = {f"{name}.{key}": (key, type(value).__name__) for each in objects for key, value in each.items()}
        for title, (key, kind) in keys.items():
            self.put(title, kind, [each.get(key) for each in objects])
        self.select([new for old in before for new in (keys if old == name else [old])])

    def filter(self, expr):
        self.put(None, "bool", expr.compute(self.rows))
        self.drop_bad()
        self.rows = [row for row in self.rows if row[None]]
        self.drop([None])

    def calculate(self, column, expr):
        self.put(column, expr.kind, expr.compute(self.rows))
        self.drop_bad()

    def fill_null(self, value=None, columns=None):
        for name, text in (columns or dict.fromkeys(self.kinds, value)).items():
            wider = {"int": ["float"], "decimal": [decimal_kind(1)]}.get(family(self.kinds[name]), [])
            kinds = [self.kinds[name], *wider, "str"]
            kind = next(kind for kind in kinds if converted(text, kind) is not BAD)
            self.cast({name: kind}, exact=True)
            self.put(name, kind, [converted(text, kind) if old is None else old for old in self.column(name)])

    def drop_nulls(self, columns=None):
        self.rows = [row for row in self.rows if None not in key_of(row, columns or self.kinds)]

    def trim(self, columns=None):
        self.cast(dict.fromkeys(columns or (), "str"))
        self._tidy(columns, str.strip)

    def clean(self, columns=None, case="none"):
        recase = {"none": str, "lower": str.lower, "upper": str.upper}[case]
        self._tidy(columns, lambda text: recase(" ".join(text.split())))

    def _tidy(self, columns, tidy):
        for name in columns or self.kinds:
            if self.kinds[name] == "str":
                self.put(name, "str", [tidy(text or "") or None for text in self.column(name)])

    def text_to_rows(self, column, sep, regex, trim, keep_empty, index_column):
        self.cast({column: "str"})
        rows = []
        for row in self.rows:
            pieces = re.split(sep if regex else re.escape(sep), row[column]) if row[column] else []
            pieces = [piece.strip() if trim else piece for piece in pieces]
            numbered = list(enumerate([piece for piece in pieces if piece or keep_empty], 1)) or [(None, None)]
            rows += [{**row, column: piece or None, index_column: number} for number, piece in numbered]
        self.kinds, self.rows = {**self.kinds, index_column: "int"}, rows

    def check(self, not_null=(), unique=(), expr=None, **rules):
        breaks = {
            "min": lambda value, text, kind: value < converted(text, kind),
            "max": lambda value, text, kind: value > converted(text, kind),
            "in": lambda value, texts, kind: value not in [converted(text, kind) for text in texts],
            "pattern": lambda value, pattern, kind: not re.fullmatch(pattern, printed(value)),
        }
        repeats = {id(row) for key in unique for group in grouped(self.rows, key).values() for row in group[1:]
                   if None not in key_of(row, key)}  # fmt: skip

        def holds(row, verdict):
            return verdict is True and id(row) not in repeats and None not in key_of(row, not_null) and not any(
                row[name] is not None and breaks[rule](row[name], limit, self.kinds[name])
                for rule, limits in rules.items() for name, limit in limits.items()
            )  # fmt: skip

        verdicts = expr.compute(self.rows) if expr else [True] * len(self.rows)
        self.rows = [row if holds(row, each) else {None: BAD} for row, each in zip(self.rows, verdicts, strict=True)]
        self.drop_bad()

    def sort(self, by, ascending):
        self.rows = ordered(self.rows, by, ascending)

    def deduplicate(self, columns=None, keep="first"):
        groups = grouped(self.rows, columns or self.kinds).values()
        kept = {id(group[0 if keep == "first" else -1]) for group in groups}
        self.rows = [row for row in self.rows if id(row) in kept]

    def aggregate(self, by, agg):
        rows = []
        for key, group in (grouped(self.rows, by) if by else {(): self.rows}).items():
            rows.append(dict(zip(by, map(plain_zero, key), strict=True)))
            for name, each in agg.items():
                rows[-1][name] = summary(each["func"], [row[each["col"]] for row in group], self.kinds[each["col"]])
        results = {name: result_kind(each["func"], self.kinds[each["col"]]) for name, each in agg.items()}
        self.kinds, self.rows = {name: self.kinds[name] for name in by} | results, ordered(rows, by)
        self.drop_bad()

    def window(self, partition_by, order_by, columns):
        keys, results = [key["col"] for key in order_by], {id(row): {} for row in self.rows}
        for group in grouped(self.rows, partition_by).values():
            group = ordered(group, keys, [not key["desc"] for key in order_by])
            for name, each in columns.items():
                for row, value in zip(group, self._over(group, keys, **each), strict=True):
                    results[id(row)][name] = value
        kinds = {
            name: result_kind(each["func"], self.kinds.get(each.get("col"), "bool")) for name, each in columns.items()
        }
        self.kinds, self.rows = self.kinds | kinds, [row | results[id(row)] for row in self.rows]
        self.drop_bad()

    def _over(self, rows, keys, func, col=None, offset=1, default=None):
        values, peers = [row[col] if col else True for row in rows], [key_of(row, keys) for row in rows]
        if func == "row_number":
            return range(1, len(rows) + 1)
        if func in ("rank", "dense_rank"):
            places = peers if func == "rank" else list(dict.fromkeys(peers))
            return [places.index(peer) + 1 for peer in peers]
        if func in ("lag", "lead"):
            return shifted(values, offset if func == "lag" else -offset, converted(default, self.kinds[col]))
        if func.startswith("cum"):
            return running(func, values, self.kinds.get(col, "bool"))
        return [summary(func, values, self.kinds.get(col, "bool"))] * len(rows)

    def _right(self, kinds):
        right = Table(self.other.kinds, self.other.rows)
        right.cast({name: kind for name, kind in kinds.items() if name in right.kinds})
        self.bad_rows += right.bad_rows
        return right

    def join(self, right, how, key=(), left_key=(), right_key=()):
        keys, right_keys = key or left_key, key or right_key
        right = self._right({theirs: self.kinds[ours] for ours, theirs in zip(keys, right_keys, strict=True)})
        if how in ("semi", "anti"):
            rights = grouped(right.rows, right_keys)
            self.rows = [row for row in self.rows if bool(matches(row, keys, rights)) == (how == "semi")]
            return
        shared = [ours for ours, theirs in zip(keys, right_keys, strict=True) if ours == theirs]
        names = {}
        for name in (name for name in right.kinds if name not in shared):
            names[name] = name
            while names[name] in self.kinds:
                names[name] += "_r"
        right.rename(names)
        right_keys = [names.get(name, name) for name in right_keys]
        lefts, rights = grouped(self.rows, keys), grouped(right.rows, right_keys)

        if how == "right":
            pairs = [(left, row) for row in right.rows for left in matches(row, right_keys, lefts) or [{}]]
            rows = [left | row for left, row in pairs]
        else:
            unmatched = [{}] if how in ("left", "outer") else []
            rows = [found | row for row in self.rows for found in matches(row, keys, rights) or unmatched]
        if how == "outer":
            alone = [row for row in right.rows if not matches(row, right_keys, lefts)]
            keyed = [dict(enumerate(key_of(row, by)), row=row) for side, by in ((rows, keys), (alone, right_keys))
                     for row in side]  # fmt: skip
            rows = [each["row"] for each in ordered(keyed, range(len(keys)))]
        self._stack(right, rows)

    def _stack(self, right, rows):
        self.kinds, self.rows = self.kinds | right.kinds, rows
        self.select(self.kinds)

    def union(self, right, distinct):
        right = self._right(self.kinds)
        self._stack(right, self.rows + right.rows)
        if distinct:
            self.deduplicate()

    def merge(self, right, key, delete_unmatched):
        right = self._right(self.kinds)
        old, new = grouped(self.rows, key), grouped(right.rows, key)
        updates = [row for row in right.rows if (matches(row, key, new) or [row])[-1] is row]
        kept = [] if delete_unmatched else [row for row in self.rows if not matches(row, key, new)]
        self._stack(right, kept + [(matches(row, key, old) or [{}])[-1] | row for row in updates])

    def pivot(self, index, column, values, aggfunc=None):
        cells = grouped(self.rows, [*index, column]).values()
        if not aggfunc and any(len({row[values] for row in cell} - {None}) > 1 for cell in cells):
            raise Hopeless
        self.aggregate([*index, column], {None: {"func": aggfunc or "min", "col": values}})
        headings = [printed(row[column]) for row in ordered(self.rows, [column])]
        self.rows = [
            dict(zip(index, key, strict=True)) | {printed(row[column]): row[None] for row in group}
            for key, group in grouped(self.rows, index).items()
        ]
        self.kinds = {name: self.kinds[name] for name in index} | dict.fromkeys(headings, self.kinds[None])
        self.select(self.kinds)

    def _blend(self, names):
        kinds = {self.kinds[name] for name in names}
        families = set(map(family, kinds))
        if len(kinds) == 1:
            (kind,) = kinds
        elif families <= {"int", "decimal"}:
            kind = decimal_kind(max(map(scale_of, kinds)))
        else:
            kind = "float" if families <= {"int", "float", "decimal"} else "str"
        self.cast(dict.fromkeys(names, kind), exact=True)
        return kind

    def unpivot(self, id_vars, value_vars, var_name, value_name):
        names = value_vars or [name for name in self.kinds if name not in id_vars]
        kind = self._blend(names)
        self.rows = [row | {var_name: name, value_name: row[name]} for name in names for row in self.rows]
        self.kinds = self.kinds | {var_name: "str", value_name: kind}
        self.select([*id_vars, var_name, value_name])

    def transpose(self, header_name, index_col=None):
        names = [name for name in self.kinds if name != index_col]
        kind, numbers = self._blend(names), list(map(str, range(len(self.rows))))
        self.titles = [header_name, *map(printed, self.column(index_col))] if index_col else []
        self.rows = [{header_name: name, **dict(zip(numbers, self.column(name), strict=True))} for name in names]
        self.kinds = {header_name: "str"} | dict.fromkeys(numbers, kind)
