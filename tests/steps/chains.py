"""Random tables, and random chains of steps that fit them. The oracle does each step as it is chosen."""

import operator
from datetime import timedelta
from fractions import Fraction
from itertools import count

from tests.steps.oracle import Formula, Table, shifted
from tests.steps.oracle_values import (
    BAD,
    ZONE,
    Hopeless,
    at_scale,
    checked,
    decimal_kind,
    family,
    in_zone,
    is_ordered,
    printed,
    result_kind,
    running,
    scale_of,
    summary,
)

# No text is a number, since uncast numbers may not be ordered.
WORDS = ["ale", "Ale", "pils", " two  words ", "a,b", 'say "hi"', "up\ndown", "cr\r\nlf", "é ß", "x;;y; z", " ", "NA"]
CHANGES = ["2031-03-30 02:30:00", "2031-10-26 02:30:00"]
"""In the zone, the clocks skip one of these and repeat the other."""
COLUMNS = {
    "key": ("int", ["1", "2", "3", "007", "-4", "5000000000"]),
    "word": ("str", [*WORDS, '"', "a,b\n1,2\n", "\x1bescape", "longer than a machine word, twice over"]),
    "whole": ("int", ["0", "1", "-1", "12", "1000003", "9007199254740993", str(2**63 - 1), str(-(2**63)), str(2**62)]),
    "real": ("float", ["0.1", "2.50", "0.0", "-0.0", "3", "1e16", "-1e16", "1e-300", "5e-324", "1e140", "inf", "-inf"]),
    "flag": ("bool", ["true", "False", "1", "no"]),
    "day": ("date", ["2024-02-29", "2024-03-01", "1969-12-31", "2031-11-05"]),
    "moment": ("datetime", ["2024-02-29 10:00:00", "2024-02-29T10:00:00.120000", "1950-01-01 00:00:00", *CHANGES]),
    "cost": ("decimal(24,2)", ["0", "2.5", "-2.50", "0.01", "-0.05", "19.99", "1e3", "1234567890123456789012.34"]),
    "local": ("zoned", [*(f"2031-10-26T0{hour}:30:00Z" for hour in range(3)), "2031-03-29 23:30:00.5-01:00"]),
    "clock": ("time", ["00:00", "09:30:15", "09:30:15.25", "23:59:59.999999"]),
    "took": ("duration", ["PT0S", "PT90M", "-PT0.000001S", "P400DT1.5S", "P1D"]),
    "token": ("uuid", ["123E4567E89B12D3A456426614174000", "00000000-0000-0000-0000-00000000000a"]),
    "raw": ("bytes", ["0a", "ff00", "2c220a"]),
    "doc": ("json", ['{"n": 1, "w": "a,b"}', '{"w":"é"}', '{"n": -2}']),
}
FILLERS = {"int": "7", "float": "0.5", "str": "none", "bool": "true", "date": "2000-01-01"}
FILLERS |= {"datetime": "2000-01-01 12:00:00", "zoned": "2000-01-01 12:00:00Z", "decimal": "3", "list": "none"}
FILLERS |= {"time": "12:00:00", "duration": "PT1H", "uuid": "f" * 32, "bytes": "ab", "json": '{"n": 7}'}
CASTS = {"int": ["float", decimal_kind(1)], "float": ["int", decimal_kind(3)], "bool": ["int"], "datetime": ["zoned"]}
CASTS["decimal"] = ["int", "float", decimal_kind(1), decimal_kind(4)]
NUMBERS = ("int", "float")
MAX_ROWS = 400


def random_table(random, names, height):
    def cells(kind, pool):
        pool = random.sample(pool, random.randint(1, len(pool)))
        if random.random() < 0.4:  # Many values, few repeats.
            fresh = {
                "int": lambda: str(random.randrange(-20, 100)),
                "float": lambda: repr(random.uniform(-1, 1) * 10 ** random.randint(-20, 20)),
                "decimal(24,2)": lambda: f"{random.randrange(-(10**6), 10**6)}e-2",
                "str": lambda: f"w{random.randrange(100)}",
            }
            pool += [fresh[kind]() for _ in range(height) if kind in fresh]
        weights = [random.choice([1, 1, 1, 30]) for _ in pool]
        return random.choices([*pool, None], [*weights, sum(weights) * random.choice([0, 0, 0.1, 1, 50])], k=height)

    columns = [cells(*COLUMNS[name]) for name in names]
    return Table(
        dict.fromkeys(names, "str"), [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    )


def strictly(function):
    """Missing in, missing out."""
    return lambda *values: BAD if BAD in values else None if None in values else checked(function(*values))


def on_decimals(a, b, kind):
    """Formulas on two decimals of one kind: the text, the kind of the result, and its value."""

    def exactly(text, scale, function):
        def compute(x, y):
            return BAD if "/" in text and not y else at_scale(function(Fraction(x), Fraction(y)), scale)

        return text, decimal_kind(scale), compute

    scale = scale_of(kind)
    return [
        exactly(f"{a} - {b}", scale, operator.sub),
        exactly(f"{a} * {b}", 2 * scale, operator.mul),
        exactly(f"{a} / {b}", scale + 6, operator.truediv),
        exactly(f"round(({a} + {b}) * 0.19, 1)", 1, lambda x, y: (x + y) * Fraction("0.19")),
    ]


class Chain:
    def __init__(self, random):
        self.random = random
        self.steps = []
        self.is_hopeless = False
        self._names = (f"c{number}" for number in count())
        names = random.sample(list(COLUMNS), random.randint(3, 8))
        self.table = random_table(random, names, random.choice([0, 1, 2, 6, 15, 15, 40, 40, 120]))
        self.table.other = random_table(
            random,
            self.some([*names, *self.some(sorted(COLUMNS.keys() - names), 1)], 4),
            random.choice([0, 1, 5, 12, 30]),
        )
        self.data, self.other_data = self.table.text(), self.table.other.text()
        self.add("cast", mapping={name: COLUMNS[name][0] for name in names if name != "word" or self.coin()})
        try:
            for _ in range(random.randint(1, 4)):
                if not self.table.titles and len(self.table.rows) <= MAX_ROWS:
                    while getattr(self, random.choice(OPS))() is False:
                        pass
        except Hopeless:
            self.is_hopeless = True

    def add(self, op, **parameters):
        written = {key: value.text if isinstance(value, Formula) else value for key, value in parameters.items()}
        if op == "cast":
            zoned = {"type": "datetime", "zone": ZONE}
            written["mapping"] = {name: zoned if to == "zoned" else to for name, to in written["mapping"].items()}
        self.steps.append({op: written})
        getattr(self.table, op)(**parameters)

    def coin(self):
        return self.random.random() < 0.5

    def some(self, names=None, most=3):
        names = list(self.table.kinds if names is None else names)
        return self.random.sample(names, self.random.randint(min(1, len(names)), min(most, len(names))))

    def one(self, *kinds):
        names = [name for name, kind in self.table.kinds.items() if not kinds or {kind, family(kind)} & {*kinds}]
        return self.random.choice(names) if names else None

    def ordered(self, most=3):
        return self.some([name for name, kind in self.table.kinds.items() if is_ordered(kind)], most)

    def filler(self, name):
        return FILLERS[family(self.table.kinds[name])]

    def maybe_columns(self):
        return {"columns": self.some()} if self.coin() else {}

    def measure(self, funcs):
        name = self.one()
        kind = self.table.kinds[name]
        unfit = () if family(kind) in (*NUMBERS, "bool", "decimal", "duration") else ("sum", "mean", "median", "cumsum")
        unfit += () if is_ordered(kind) else ("min", "max", "cummin", "cummax")
        unfit += ("cummin", "cummax") if kind in ("str", "uuid") else ()
        return {"func": self.random.choice([func for func in funcs if func not in unfit]), "col": name}

    def formula(self, condition=False):
        """An expression over one or two columns, and what Python makes of it."""
        a = self.one()
        kind, pick = self.table.kinds[a], self.random.choice
        b, by = self.one(kind), pick([-2, 1, 1, 3, 50])

        def rowwise(function):
            return lambda rows: [function(row[a], row[b]) for row in rows]

        def across(compute, combine=lambda own, found: found):
            def values(rows):
                own = [row[a] for row in rows]
                return list(map(combine, own, compute(own)))

            return values

        def whole(func):
            def repeated(values):
                if (result := summary(func, values, kind)) is BAD:
                    raise Hopeless
                return [result] * len(values)

            return repeated

        def so_far(func):
            return lambda own: [None if x is None else y for x, y in zip(own, running(func, own, kind), strict=True)]

        def compare(test):
            return (lambda x, y: test(x or "", y or "")) if kind == "str" else strictly(test)

        extreme, run = pick(["min", "max"]), pick(["cumsum", "cummin", "cummax"])
        choices = [
            (f"{a}.notna()", "bool", rowwise(lambda x, _: x is not None)),
            ("index % 3 != 1", "bool", lambda rows: [at % 3 != 1 for at in range(len(rows))]),
            (a, kind, rowwise(lambda x, _: x)),
            (f"{a}.shift({by})", kind, across(lambda own: shifted(own, by))),
            (f"{a}.nunique() + index", "int", across(lambda own: count(summary("nunique", own, kind)))),
        ]
        if is_ordered(kind):
            choices += [
                (f"{a} < {b}", "bool", rowwise(compare(operator.lt))),
                (f"{a} != {b}", "bool", rowwise(compare(operator.ne))),
                (f"{a} == {a}.{extreme}()", "bool", across(whole(extreme), compare(operator.eq))),
                (f"{a} != {a}.shift({by})", "bool", across(lambda own: shifted(own, by), compare(operator.ne))),
            ]
        if family(kind) == "decimal" and scale_of(kind) <= 8:
            choices += [(text, made, rowwise(strictly(function))) for text, made, function in on_decimals(a, b, kind)]
            choices += [(f"{a}.{func}()", result_kind(func, kind), across(whole(func))) for func in ("sum", "mean")]
        if kind in ("datetime", "zoned"):
            later = (lambda x: x) if kind == "datetime" else in_zone
            choices += [
                (f"{a} - {b}", "duration", rowwise(strictly(operator.sub))),
                (f"{a} + hours({by})", kind, rowwise(lambda x, _: x and later(x + timedelta(hours=by)))),
                (f"{a} + days({by})", kind, rowwise(lambda x, _: x and later(x.replace(tzinfo=None) + timedelta(by)))),
                (f"{a}.dt.date", "date", rowwise(lambda x, _: x and x.date())),
            ]
        if kind == "duration":
            choices += [(f"{a} + {b}", kind, rowwise(strictly(operator.add)))]
        if kind in NUMBERS:
            choices += [
                (f"{a} >= 1", "bool", rowwise(lambda x, _: None if x is None else x >= 1)),
                (f"{a} + {b}", kind, rowwise(strictly(operator.add))),
                (f"{a} * {b}", kind, rowwise(strictly(operator.mul))),
                (f"{a} - {a}.sum()", kind, across(whole("sum"), strictly(operator.sub))),
                (f"{a}.mean()", "float", across(whole("mean"))),
                (f"{a}.{run}()", kind, across(so_far(run))),
                (f"{a}.diff({by})", kind, across(lambda own: shifted(own, by), strictly(operator.sub))),
            ]
        if kind == "int":
            choices += [(f"{a} // {b}", kind, rowwise(strictly(lambda x, y: x // y if y else BAD)))]
        if kind == "str":
            choices += [(f"{a} + '-' + {b}", kind, rowwise(lambda x, y: f"{x or ''}-{y or ''}"))]
        return Formula(*pick([choice for choice in choices if choice[1] == "bool" or not condition]))

    # One method for each step. It returns False where the step does not fit the table.

    def select(self):
        self.add("select", columns=self.some(most=5))

    def drop(self):
        return len(self.table.kinds) > 1 and self.add("drop", columns=[self.one()])

    def rename(self):
        names = self.some()
        self.add("rename", mapping=dict(zip(names, [*names[1:], next(self._names)], strict=True)))

    def cast(self):
        name = self.one()
        targets = CASTS.get(family(self.table.kinds[name]), [])
        self.add("cast", mapping={name: self.random.choice([*targets, "str"])})

    def filter(self):
        self.add("filter", expr=self.formula(condition=True))

    def calculate(self):
        self.add("calculate", column=self.one() if self.coin() else next(self._names), expr=self.formula())

    def fill_null(self):
        texts = {name: self.random.choice([self.filler(name), "0.5", "none"]) for name in self.some()}
        self.add("fill_null", **({"columns": texts} if self.random.random() < 0.8 else {"value": "0"}))
        self.settle_texts()

    def drop_nulls(self):
        self.add("drop_nulls", **self.maybe_columns())

    def trim(self):
        self.add("trim", **self.maybe_columns())

    def clean(self):
        self.add("clean", case=self.random.choice(["none", "lower", "upper"]), **self.maybe_columns())

    def text_to_rows(self):
        sep, regex = self.random.choice([(";", False), (" ", False), (".", False), ("[,;-]+", True)])
        flags = {"regex": regex, "trim": self.coin(), "keep_empty": self.coin()}
        self.add("text_to_rows", column=self.one("str") or self.one(), sep=sep, index_column=next(self._names), **flags)

    def limit(self):
        # Bad rows beyond the limit may not matter.
        return not self.table.bad_rows and self.add("limit", rows=self.random.choice([0, 1, 4, 30]))

    def sample(self):
        self.add("sample", fraction=self.random.choice([0, 1, 1]))

    def explode(self):
        if not self.one("list"):
            self.add("aggregate", by=self.ordered(1), agg={next(self._names): {"func": "list", "col": self.one()}})
        self.add("explode", column=self.one("list"))

    def flatten(self):
        name, before = self.one("json"), self.table.kinds
        texts = [text for text in self.table.column(name) if text] if name else []
        if not texts or not all(text.startswith("{") for text in texts):
            return False
        self.add("flatten", columns=[name])
        self.add("rename", mapping={new: next(self._names) for new in self.table.kinds if new not in before})
        return self.settle_texts()

    def check(self):
        if not (names := self.ordered(1)):
            return False
        (name,) = names
        texts = [printed(value) for value in self.table.column(name) if value is not None]
        texts = self.some(texts or [self.filler(name)])
        rules = {"not_null": [name], "unique": [self.some()], "min": {name: texts[0]}, "max": {name: texts[-1]}}
        rules |= {"in": {name: texts}, "pattern": {name: "[a-z0-9 .-]+"}, "expr": self.formula(condition=True)}
        return self.add("check", **{rule: rules[rule] for rule in self.some(rules, 2)})

    def sort(self):
        by = self.ordered()
        return bool(by) and self.add("sort", by=by, ascending=[self.coin() for _ in by])

    def deduplicate(self):
        self.add("deduplicate", keep=self.random.choice(["first", "last"]), **self.maybe_columns())

    def aggregate(self):
        funcs = ["sum", "sum", "count", "mean", "min", "max", "first", "last", "size"]
        funcs += ["median", "nunique", "list", "join"] if self.coin() else []
        agg = {next(self._names): self.measure(funcs) for _ in range(self.random.randint(1, 4))}
        self.add("aggregate", by=self.ordered(2) if self.random.random() < 0.8 else [], agg=agg)

    def window(self):
        order = [{"col": name, "desc": self.coin()} for name in self.ordered(2)] if self.random.random() < 0.8 else []
        funcs = ["sum", "mean", "min", "max", "count", "first", "last"]
        if order:
            funcs += ["row_number", "rank", "dense_rank", "lag", "lead", "cumsum", "cumcount", "cummin", "cummax"]
        columns = {}
        for _ in range(self.random.randint(1, 3)):
            each = columns[self.one() if self.random.random() < 0.2 else next(self._names)] = self.measure(funcs)
            if each["func"] in ("lag", "lead"):
                each["offset"] = self.random.choice([0, 1, 1, 2, 9])
                each |= (
                    {"default": self.filler(each["col"])}
                    if self.coin() and "list" not in self.table.kinds[each["col"]]
                    else {}
                )
            elif each["func"] in ("row_number", "rank", "dense_rank") or ("count" in each["func"] and self.coin()):
                del each["col"]
        self.add("window", partition_by=self.some(most=2) if self.coin() else [], order_by=order, columns=columns)

    def pairs_with(self, ours, theirs):
        """Whether the second source's column reads as ours, in ways that the oracle knows."""
        return self.table.kinds[ours] in ("str", COLUMNS[theirs][0])

    def add_with_other(self, op, **parameters):
        self.add(op, right="other", **parameters)
        self.settle_texts()

    def settle_texts(self):
        """Allow later steps to order text that holds only numbers."""
        if texts := [name for name, kind in self.table.kinds.items() if kind == "str"]:
            self.add("cast", mapping=dict.fromkeys(texts, "str"))

    def join(self):
        how, theirs = (
            self.random.choice(["inner", "left", "right", "outer", "cross", "semi", "anti"]),
            self.table.other.kinds,
        )
        ours = [name for name, kind in self.table.kinds.items() if how != "outer" or is_ordered(kind)]
        pairs = [(one, other) for one in ours for other in theirs if self.pairs_with(one, other)]
        if same := self.some([one for one, other in pairs if one == other], 2) if self.coin() else None:
            keys = {"key": same}
        elif pairs:
            keys = dict(zip(("left_key", "right_key"), ([name] for name in self.random.choice(pairs)), strict=True))
        else:
            return False
        return self.add_with_other("join", how=how, **({} if how == "cross" else keys))

    def shared(self):
        names = [name for name in self.table.kinds if name in self.table.other.kinds]
        return names if all(self.pairs_with(name, name) for name in names) else None

    def union(self):
        return self.shared() is not None and self.add_with_other("union", distinct=self.coin())

    def merge(self):
        keys = self.some(self.shared() or [], 2)
        return bool(keys) and self.add_with_other("merge", key=keys, delete_unmatched=self.coin())

    def pivot(self):
        column, *index = self.ordered() or [None]
        if not index or set(map(printed, self.table.column(column))) & set(index):
            return False
        each = self.measure(["first", "last", "sum", "mean", "min", "max", "count", None])
        aggfunc = {"aggfunc": each["func"]} if each["func"] else {}
        self.add("pivot", index=index, column=column, values=each["col"], **aggfunc)
        return self.tame_names(index)

    def unpivot(self):
        ids = self.some(most=2)
        others = [name for name in self.table.kinds if name not in ids]
        names = {"var_name": next(self._names), "value_name": next(self._names)}
        values = self.some(others) if self.coin() else []
        if not others:
            return False
        self.add("unpivot", id_vars=ids, value_vars=values, **names)
        return self.settle_texts()

    def transpose(self):
        name = next(self._names)
        if len(self.table.kinds) > 1 and self.coin():
            self.add("transpose", header_name=name, index_col=self.one())
        else:
            self.add("transpose", header_name=name)
            self.tame_names([name])

    def tame_names(self, tame):
        """Either end the chain, or keep a few of the columns that the data named, as names that formulas can use."""
        wild = self.some([name for name in self.table.kinds if name not in tame and name.isalnum()])
        if wild and self.coin():
            self.add("select", columns=[*tame, *wild])
            self.add("rename", mapping={name: next(self._names) for name in wild})
            self.settle_texts()
        else:
            self.table.titles = list(self.table.kinds)


OPS = [
    *("select", "drop", "rename", "cast", "fill_null", "drop_nulls", "trim", "clean", "text_to_rows", "check"),
    *("union", "merge", "pivot", "unpivot", "transpose", "limit", "sample", "explode", "flatten"),
    *("filter", "calculate", "sort", "deduplicate", "aggregate", "window", "join") * 2,
]
