"""Random tables, and random chains of steps that fit them. The oracle does each step as it is chosen."""

import operator
from itertools import count

from tests.steps.oracle import BAD, Formula, Hopeless, Table, checked, printed, running, shifted, summary

# No text is a number, since uncast numbers may not be ordered.
WORDS = ["ale", "Ale", "pils", " two  words ", "a,b", 'say "hi"', "up\ndown", "cr\r\nlf", "é ß", "x;;y; z", " ", "NA"]
COLUMNS = {
    "key": ("int", ["1", "2", "3", "007", "-4", "5000000000"]),
    "word": ("str", [*WORDS, '"', "a,b\n1,2\n", "\x1bescape", "longer than a machine word, twice over"]),
    "whole": ("int", ["0", "1", "-1", "12", "1000003", "9007199254740993", str(2**63 - 1), str(-(2**63)), str(2**62)]),
    "real": ("float", ["0.1", "2.50", "0.0", "-0.0", "3", "1e16", "-1e16", "1e-300", "5e-324", "1e140", "inf", "-inf"]),
    "flag": ("bool", ["true", "False", "1", "no"]),
    "day": ("date", ["2024-02-29", "2024-03-01", "1969-12-31", "2031-11-05"]),
    "moment": ("datetime", ["2024-02-29 10:00:00", "2024-02-29T10:00:00.120000", "1950-01-01 00:00:00"]),
}
FILLERS = {"int": "7", "float": "0.5", "str": "none", "bool": "true", "date": "2000-01-01"}
FILLERS["datetime"] = "2000-01-01 12:00:00"
NUMBERS = ("int", "float")
MAX_ROWS = 400


def random_table(random, names, height):
    def cells(kind, pool):
        pool = random.sample(pool, random.randint(1, len(pool)))
        if random.random() < 0.4:  # Many values, few repeats.
            fresh = {
                "int": lambda: str(random.randrange(-20, 100)),
                "float": lambda: repr(random.uniform(-1, 1) * 10 ** random.randint(-20, 20)),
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


class Chain:
    def __init__(self, random):
        self.random = random
        self.steps = []
        self.is_hopeless = False
        self._names = (f"c{number}" for number in count())
        names = random.sample(list(COLUMNS), random.randint(3, len(COLUMNS)))
        self.table = random_table(random, names, random.choice([0, 1, 2, 6, 15, 15, 40, 40, 120]))
        self.table.other = random_table(random, self.some(COLUMNS, 4), random.choice([0, 1, 5, 12, 30]))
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
        self.steps.append({op: written})
        getattr(self.table, op)(**parameters)

    def coin(self):
        return self.random.random() < 0.5

    def some(self, names=None, most=3):
        names = list(self.table.kinds if names is None else names)
        return self.random.sample(names, self.random.randint(min(1, len(names)), min(most, len(names))))

    def one(self, *kinds):
        names = [name for name, kind in self.table.kinds.items() if not kinds or kind in kinds]
        return self.random.choice(names) if names else None

    def maybe_columns(self):
        return {"columns": self.some()} if self.coin() else {}

    def measure(self, funcs):
        name = self.one()
        kind = self.table.kinds[name]
        unfit = () if kind in (*NUMBERS, "bool") else ("sum", "mean", "median", "cumsum")
        unfit += ("cummin", "cummax") if kind == "str" else ()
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
            return lambda own: [None if x is None else y for x, y in zip(own, running(func, own), strict=True)]

        def compare(test):
            return (lambda x, y: test(x or "", y or "")) if kind == "str" else strictly(test)

        extreme, run = pick(["min", "max"]), pick(["cumsum", "cummin", "cummax"])
        choices = [
            (f"{a} < {b}", "bool", rowwise(compare(operator.lt))),
            (f"{a} != {b}", "bool", rowwise(compare(operator.ne))),
            (f"{a}.notna()", "bool", rowwise(lambda x, _: x is not None)),
            (f"{a} == {a}.{extreme}()", "bool", across(whole(extreme), compare(operator.eq))),
            (f"{a} != {a}.shift({by})", "bool", across(lambda own: shifted(own, by), compare(operator.ne))),
            ("index % 3 != 1", "bool", lambda rows: [at % 3 != 1 for at in range(len(rows))]),
            (a, kind, rowwise(lambda x, _: x)),
            (f"{a}.shift({by})", kind, across(lambda own: shifted(own, by))),
            (f"{a}.nunique() + index", "int", across(lambda own: count(summary("nunique", own, kind)))),
        ]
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
        targets = {"int": ["float"], "float": ["int"], "bool": ["int"]}.get(self.table.kinds[name], [])
        self.add("cast", mapping={name: self.random.choice([*targets, "str"])})

    def filter(self):
        self.add("filter", expr=self.formula(condition=True))

    def calculate(self):
        self.add("calculate", column=self.one() if self.coin() else next(self._names), expr=self.formula())

    def fill_null(self):
        texts = {name: self.random.choice([FILLERS[self.table.kinds[name]], "0.5", "none"]) for name in self.some()}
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

    def check(self):
        name = self.one()
        texts = [printed(value) for value in self.table.column(name) if value is not None]
        texts = self.some(texts or [FILLERS[self.table.kinds[name]]])
        rules = {"not_null": [name], "unique": [self.some()], "min": {name: texts[0]}, "max": {name: texts[-1]}}
        rules |= {"in": {name: texts}, "pattern": {name: "[a-z0-9 .-]+"}, "expr": self.formula(condition=True)}
        self.add("check", **{rule: rules[rule] for rule in self.some(rules, 2)})

    def sort(self):
        by = self.some()
        self.add("sort", by=by, ascending=[self.coin() for _ in by])

    def deduplicate(self):
        self.add("deduplicate", keep=self.random.choice(["first", "last"]), **self.maybe_columns())

    def aggregate(self):
        funcs = ["sum", "sum", "count", "mean", "min", "max", "first", "last", "size"]
        funcs += ["median", "nunique"] if self.coin() else []
        agg = {next(self._names): self.measure(funcs) for _ in range(self.random.randint(1, 4))}
        self.add("aggregate", by=self.some(most=2) if self.random.random() < 0.8 else [], agg=agg)

    def window(self):
        order = [{"col": name, "desc": self.coin()} for name in self.some(most=2)] if self.random.random() < 0.8 else []
        funcs = ["sum", "mean", "min", "max", "count", "first", "last"]
        if order:
            funcs += ["row_number", "rank", "dense_rank", "lag", "lead", "cumsum", "cumcount", "cummin", "cummax"]
        columns = {}
        for _ in range(self.random.randint(1, 3)):
            each = columns[self.one() if self.random.random() < 0.2 else next(self._names)] = self.measure(funcs)
            if each["func"] in ("lag", "lead"):
                each["offset"] = self.random.choice([0, 1, 1, 2, 9])
                each |= {"default": FILLERS[self.table.kinds[each["col"]]]} if self.coin() else {}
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
        how, theirs = self.random.choice(["inner", "left", "right", "outer", "cross"]), self.table.other.kinds
        pairs = [(one, other) for one in self.table.kinds for other in theirs if self.pairs_with(one, other)]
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
        column, *index = self.some()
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
    *("union", "merge", "pivot", "unpivot", "transpose"),
    *("filter", "calculate", "sort", "deduplicate", "aggregate", "window", "join") * 2,
]
