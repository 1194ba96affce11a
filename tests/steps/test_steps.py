"""Each step's example, its edge cases, and what it refuses."""

import math
import random
import statistics
from random import Random

import pytest

from brewery.errors import BreweryError, JobError
from brewery.steps import STEPS

CUTS = [{}, {"chunk_bytes": 3, "memory_bytes": 1}]
BIG = 2**63 - 1


def cast(**kinds):
    return f"- cast: {{mapping: {kinds}}}\n"


def table(text):
    """Rows are written on one line, with ` / ` between them."""
    return text and text.replace(" / ", "\n") + "\n"


# The input, the second source, the steps, and the output.
EDGES = [
    ("a,b / 1,2", None, "- select: {columns: 'b, a, b'}", "b,a / 2,1"),
    ("A,b / 1,2", None, "- select: {columns: a}", "a / 1"),
    ("*,^a$ / x,y / x,z", None, "- aggregate: {by: ['*'], agg: {'^a$': max}}", "*,^a$ / x,z"),
    ("a,a rest / 1,10 / 2,20", None, cast(**{"a": "int", "a rest": "int"})
     + "- aggregate: {agg: {a: sum, a rest: sum}}", "a,a rest / 3,30"),
    ("a / x", None, "- check: {pattern: {a: '(?x) x # a letter'}}", "a / x"),
    ("a,b / 1,2", None, "- rename: {mapping: {a: b, b: a}}", "b,a / 1,2"),
    ("a,b / 1,2", None, "- rename: {mapping: '{\"a\": \"B\"}'}", "B,b / 1,2"),
    ("a / 007 /  3  / 2.0 / 1e3", None, cast(a="INT"), "a / 7 / 3 / 2 / 1000"),
    ("a / 1 / 1e16 / 0.00001", None, cast(a="float") + cast(a="str"), "a / 1.0 / 1e+16 / 1e-05"),
    ("a / x / y", None, "- calculate: {column: A, expr: '1'}", "a,A / x,1 / y,1"),
    ("a / x / y", None, "- filter: {expr: 'False'}", "a"),
    ("a / x / y", None, "- calculate: {column: a, expr: None}", 'a / "" / ""'),
    ("index / x", None, "- calculate: {column: b, expr: index}", "index,b / x,x"),
    ("n / 1 / 3", None, cast(n="int") + "- calculate: {column: n, expr: n / n.sum()}", "n / 0.25 / 0.75"),
    ("n / 1 / 3", None, cast(n="int") + "- calculate: {column: n, expr: (n - n.min()).cumsum().max()}", "n / 2 / 2"),
    ("a,n / x,", None, cast(n="float") + "- fill_null: {columns: {n: 0, absent: 1}}", "a,n / x,0.0"),
    ("a,n / ,1 / x,", None, cast(n="int") + "- fill_null: {value: none}", "a,n / none,1 / x,none"),
    ("a,b / x,\u00a0y\t", None, "- trim: {}", "a,b / x,y"),
    ("a / +x++y", None, "- text_to_rows: {column: a, sep: +, index_column: i}", "a,i / x,1 / y,2"),
    ("a / 10 / 9 / B / a", None, "- sort: {by: a}", "a / 10 / 9 / B / a"),
    ("a / 2031 / 1999", None, "- sort: {by: a}", "a / 1999 / 2031"),
    ("a / 10 / 9", None, cast(a="str") + "- sort: {by: a, ascending: 'no'}", "a / 9 / 10"),
    ("x / 0.0 / -0.0", None, cast(x="float") + "- deduplicate: {}", "x / 0.0"),
    ("a,b,c,d,e,f,g,x / 1,,,,,,,0 / ,1,,,,,,0 / 1,,,,,,,-0.0 / 1,,,,,,,", None, cast(x="float")
     + "- deduplicate: {keep: last}", "a,b,c,d,e,f,g,x / ,1,,,,,,0.0 / 1,,,,,,,-0.0 / 1,,,,,,,"),
    ("x" + " / 0.1" * 10, None, cast(x="float") + "- aggregate: {agg: {x: sum}}", "x / 1.0"),
    ("x / 1e100 / 1 / -1e100", None, cast(x="float") + "- aggregate: {agg: {x: avg}}", "x / 0.3333333333333333"),
    (f"n / {BIG} / {BIG} / -{BIG}", None, cast(n="int") + "- aggregate: {agg: {n: sum}}", f"n / {BIG}"),
    ("x / 5e-324", None, cast(x="float") + "- aggregate: {agg: {x: median}}", "x / 5e-324"),
    ("x / 1.5e308 / 1.7e308", None, cast(x="float") + "- aggregate: {agg: {x: median}}", "x / 1.6e+308"),
    ("n", None, cast(n="int") + "- aggregate: {agg: {n: sum, m: {func: max, col: n}, s: size}}", "n,m,s / 0,,0"),
    ("k,x / a,1", None, cast(x="int") + "- aggregate: {by: k, agg: {x: std}}", "k,x / a,"),
    ("k / a / a / b", None, "- window: {partition_by: k, columns: {k: {func: count}}}", "k / 2 / 2 / 1"),
    ("k,v / ,1 / a,2", "k,v,v_r / ,3,4 / a,5,6", "- join: {right: other, key: k}", "k,v,v_r_r,v_r / a,2,5,6"),
    ("k / 7", "K,v / 007,x", cast(k="int") + "- join: {right: other, key: k}", "k,v / 7,x"),
    ("a,b / x,yz", "a,b / xy,z", "- join: {right: other, key: [a, b]}", "a,b"),
    ("a / x", "b", "- join: {right: other, how: cross}", "a,b"),
    ("a / x", "b / y", "- join: {right: {type: csv, extract: {table: other.csv}}, how: cross}", "a,b / x,y"),
    ("k,a,b / p,1,2 / p,3,4 / q,5,6", "k,a / q,7", "- merge: {right: other, key: k}", "k,a,b / p,1,2 / p,3,4 / q,7,6"),
    ("k,a / p,1 / q,2", "k / q", "- merge: {right: other, key: k, delete_unmatched: true}", "k,a / q,2"),
    ("n / 1 / 1", "N / 01 / 2", cast(n="int") + "- union: {right: other, distinct: true}", "n / 1 / 2"),
    ("i,c,v / a,x,1 / a,x,1 / a,,2", None, "- pivot: {index: i, column: c, values: v}", "i,x, / a,1,2"),
    ("a,a,b / 1,2,3", "b,a,a / 4,5,6", "- union: {right: other}", "a,a,b / 1,2,3 / 5,6,4"),
    ("i,c,v", None, "- pivot: {index: i, column: c, values: v}", "i"),
    ("n,x / 1,2", None, cast(n="int", x="float") + "- unpivot: {id_vars: n, value_vars: [n, x]}",
     "n,variable,value / 1,n,1.0 / 1,x,2.0"),
    ("a,b / 1,2 / 3,4", None, "- transpose: {}", "column,0,1 / a,1,3 / b,2,4"),
    ("a,b", None, "- transpose: {}", "column / a / b"),
    ("a,b / x,1 / x,2", None, "- transpose: {index_col: a}", "column,x,x / b,1,2"),
]  # fmt: skip

DATA, OTHER = "k,n,d / a,10,2031-01-01 / a,9,2031-01-02", "k,n,e / a,x,1"
INT = cast(n="int")
REFUSALS = [
    ("- select: {columns: kk}", "Did you mean 'k'?"),
    ("- select: {columns: []}", "columns"),
    ("- select: {columns: [k, K]}", "the same column"),
    ("- drop: {columns: [k, n, d]}", "no column would be left"),
    ("- rename: {mapping: {k: n}}", "two columns would be named 'n'"),
    ("- rename: {mapping: {z: y}}", "no column 'z'"),
    (cast(n="intger"), "int"),
    (cast(d="date") + cast(d="float"), "cannot be cast to float"),
    ("- cast: {mapping: {n: {type: int, format: '%d'}}}", "format"),
    ("- filter: {expr: n > 1}", "cast: {mapping: {n: int}}"),
    ("- filter: {expr: k}", "not true or false"),
    ("- calculate: {column: m, expr: n + n}", "used as a number"),
    (INT + f"- calculate: {{column: m, expr: n * {BIG}}}", "line 2, column 'n', step 2 (calculate)"),
    ("- fill_null: {}", "needs `value` or `columns`"),
    ("- drop_nulls: {columns: z}", "no column 'z'"),
    ("- trim: {columns: z}", "no column 'z'"),
    ("- clean: {case: title}", "lower"),
    ("- text_to_rows: {column: k, sep: ''}", "sep"),
    ("- text_to_rows: {column: k, sep: '(', regex: true}", "bad pattern"),
    ("- text_to_rows: {column: k, index_column: k}", "two columns"),
    ("- check: {unique: [[]]}", "unique"),
    ("- check: {}", "at least one rule"),
    ("- check: {min: {n: 0}}", "used as a number"),
    (INT + "- check: {in: {n: [1, x]}}", "'x' is no value"),
    ("- check: {pattern: {k: '('}}", "bad pattern"),
    ("- check: {pattern: {k: 'a)|(b'}}", "bad pattern"),
    ("- check: {pattern: {d: '2031'}}", "2 rows break"),
    (INT + "- check: {expr: n // 0 > 1}", "2 rows break"),
    ("- sort: {by: n}", "cast it to str"),
    ("- sort: {by: k, ascending: [true, false]}", "2 directions for 1"),
    ("- deduplicate: {keep: none}", "first"),
    ("- aggregate: {by: k, agg: {}}", "agg"),
    ("- aggregate: {by: k, agg: {n: sum}}", "used as a number"),
    ("- aggregate: {by: k, agg: {n: max}}", "used as a number"),
    ("- aggregate: {by: k, agg: {k: count}}", "two columns"),
    (cast(d="date") + "- aggregate: {agg: {d: mean}}", "cannot take the mean"),
    (INT + f"- calculate: {{column: n, expr: {BIG} - n}}\n- aggregate: {{by: k, agg: {{n: sum}}}}", "overflow"),
    (INT + "- calculate: {column: n, expr: n * 1e300}\n- aggregate: {agg: {n: sum}}", "overflow"),
    ("- window: {columns: {r: {func: rank}}}", "needs `order_by`"),
    ("- window: {columns: {r: {func: count, offset: 2}}}", "are for lag and lead"),
    ("- window: {order_by: k, columns: {r: {func: lag}}}", "needs `col`"),
    ("- window: {order_by: n, columns: {r: {func: rank}}}", "used as a number"),
    (INT + "- window: {order_by: k, columns: {r: {func: lag, col: n, default: x}}}", "does not fit"),
    ("- join: {right: other}", "needs either"),
    ("- join: {right: others, key: k}", "Did you mean 'other'?"),
    ("- join: {right: other, key: d}", "in `right`, there is no column 'd'"),
    ("- join: {right: other, key: k, how: cross}", "takes no keys"),
    ("- join: {right: other, left_key: [k, n], right_key: k}", "equally many"),
    ("- join: {right: other, how: cross, max_rows: 1}", "max_rows"),
    ("- merge: {right: other, key: d}", "in `right`, there is no column 'd'"),
    (INT + "- union: {right: other}", "other.csv, line 2, column 'n'"),
    ("- pivot: {index: k, column: k, values: n}", "must not share"),
    ("- calculate: {column: c, expr: k}\n- pivot: {index: k, column: c, values: n}", "aggfunc"),
    ("- calculate: {column: a, expr: d}\n- pivot: {index: a, column: k, values: n}", "two columns"),
    ("- calculate: {column: c, expr: k + '\\x1f' + d}\n- pivot: {index: k, column: c, values: n}", "control character"),
    ("- unpivot: {id_vars: [k, n, d]}", "no column to unpivot"),
    ("- unpivot: {id_vars: k, var_name: k}", "two columns"),
    ("- select: {columns: k}\n- transpose: {index_col: k}", "no column to transpose"),
]


@pytest.mark.parametrize("op", STEPS)
def test_example(job, op):
    example = STEPS[op].example
    job.write(example.input, example.steps, other=example.right)
    assert [job.result(**settings) for settings in CUTS] == [example.output] * 2


@pytest.mark.parametrize(("data", "other", "steps", "output"), EDGES, ids=[each[2][-60:] for each in EDGES])
def test_edge_case(job, data, other, steps, output):
    job.write(table(data), steps, other=table(other))
    assert [job.result(**settings) for settings in CUTS] == [table(output)] * 2


@pytest.mark.parametrize(("steps", "words"), REFUSALS, ids=[each[0][-60:] for each in REFUSALS])
def test_refusal(job, steps, words):
    with pytest.raises(BreweryError) as raised:
        job.write(table(DATA), steps, other=table(OTHER)).run()
    assert words in str(raised.value)
    assert str(raised.value).count("\n") <= 3
    assert not job.output.exists()


@pytest.mark.parametrize("offset", [0, 1e9, 1e15])
def test_std_is_accurate_far_from_zero(job, offset):
    random = Random(1)
    values = [offset + random.gauss(0, 3) for _ in range(200)]
    job.write(table("x / " + " / ".join(map(repr, values))), cast(x="float") + "- aggregate: {agg: {x: std}}")
    (output,) = {job.result(chunk_bytes=size) for size in (200, None)}
    assert float(output.split()[1]) == pytest.approx(statistics.stdev(values), rel=1e-14)


@pytest.mark.parametrize("expr", ["v.shift(1)", "v.str.strip()", "price.str.replace('$', '')"])
def test_computed_text_that_looks_like_numbers_is_not_sorted_as_text(job, expr):
    steps = [{"calculate": {"column": "w", "expr": expr}}, {"sort": {"by": "w"}}]
    with pytest.raises(JobError, match="'w' is text, but is used as a number"):
        job.write("v,price\n9,$9\n10,$10\n", steps).run()


def test_a_very_long_chain_of_computed_texts(job):
    chain = [{"calculate": {"column": "a", "expr": "a.str.upper()"}} for _ in range(400)]
    assert job.write("a\nx\nx\n", [*chain, {"deduplicate": {}}]).result() == "a\nX\n"
    with pytest.raises(JobError, match="too many steps compute one text"):
        job.write(None, [*chain, {"sort": {"by": "a"}}]).run()


def test_computed_text_shows_a_cast_its_notation(job):
    steps = "- calculate: {column: d, expr: 'd.str[3:]'}\n- cast: {mapping: {d: date}}"
    assert job.write("d\non 31.01.2031\n", steps).result() == "d\n2031-01-31\n"


KEY_SHAPES = {
    "few": lambda rng: rng.choice(["a", "bb", "", "longer than twelve bytes"]),
    "few but for stragglers": lambda rng: rng.choice("abc") if rng.random() < 0.99 else f"rare{rng.randrange(99)}",
    "narrow ints": lambda rng: rng.choice(["", rng.randrange(-50, 50)]),
    "wide ints": lambda rng: rng.choice([-(2**63), 2**63 - 1, rng.randrange(10**12)]),
}


@pytest.mark.parametrize("shape", KEY_SHAPES)
@pytest.mark.parametrize("by", [["k"], ["j", "k"]])
def test_sums_by_keys_of_every_shape(job, shape, by):
    rng = random.Random(shape)
    rows = [
        {"k": KEY_SHAPES[shape](rng), "j": rng.choice("xy"), "v": rng.choice([None, rng.uniform(-9, 9)]), "n": n}
        for n in range(5000)
    ]
    data = "k,j,v,n\n" + "".join(f"{row['k']},{row['j']},{row['v'] or ''},{row['n']}\n" for row in rows)
    types = {"v": "float", "n": "int", "k": "int" if "ints" in shape else "str"}
    agg = {"v": "sum", "n": "sum", "known": {"func": "count", "col": "v"}, "all": "size"}
    lines = job.write(data, [{"cast": {"mapping": types}}, {"aggregate": {"by": by, "agg": agg}}]).result()

    groups = {}
    for row in rows:
        groups.setdefault(",".join(str(row[key]) for key in by), []).append(row)
    expected = set()
    for key, group in groups.items():
        known = [row["v"] for row in group if row["v"]]
        expected.add(f"{key},{math.fsum(known)!r},{sum(row['n'] for row in group)},{len(known)},{len(group)}")
    assert sorted(lines.splitlines()[1:]) == sorted(expected)


def test_a_change_of_offset_after_the_sample_moves_no_row_unasked(job):
    data = "t\n" + "2031-10-25T23:30:00+02:00\n" * 20_000 + "2031-10-26T23:30:00+01:00\n"
    with pytest.raises(BreweryError, match=r"(?s)line 20002.*offset.*utc: true"):
        job.write(data, "- cast: {mapping: {t: datetime}}").run()
    lines = job.write(data, "- cast: {mapping: {t: {type: datetime, utc: true}}}").result().splitlines()
    assert lines[-2:] == ["2031-10-25 21:30:00+00:00", "2031-10-26 22:30:00+00:00"]
