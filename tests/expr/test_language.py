"""What expressions mean, and which are refused."""

import math
import pickle
import subprocess
import sys
from datetime import date, datetime

import polars as pl
import pytest

from brewery.declarations.template import Pasted, Template
from brewery.errors import JobError
from brewery.expr import Expression, check_syntax, columns_in
from brewery.schema import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, STR, Column, Sample, Type

T, F, N = True, False, None
TABLE = {
    "a": (INT, [7, -7, N]),
    "b": (INT, [2, 0, 1]),
    "big": (INT, [2**53 + 1, 2**63 - 1, -(2**63)]),
    "x": (FLOAT, [2.675, -0.5, N]),
    "ok": (BOOL, [T, F, N]),
    "s": (STR, [" Ab c", "é,1", N]),
    "n": (STR, ["10", "9", N]),
    "day": (DATE, [date(2024, 1, 1), date(2024, 3, 1), N]),
    "at": (DATETIME, [datetime(2024, 1, 1), datetime(2024, 3, 2, 8, 30, 0, 120), N]),
    "east": (Type("datetime", 120), [datetime(2024, 1, 1, 2), datetime(2024, 1, 1), N]),
    "utc": (Type("datetime", 0), [datetime(2024, 1, 1), datetime(2024, 1, 1), N]),
    "raw": (BYTES, [b"a", b"", N]),
    **dict.fromkeys(["*", "^a$", "µg", "_0"], (INT, [1, 2, 3])),
}
SCHEMA = {name: Column(of) for name, (of, _) in TABLE.items()}
SCHEMA["n"] = Column(STR, Sample(lambda: ["10", "9"]))
VALUES = {name: pl.Series(name, cells, dtype=of.dtype) for name, (of, cells) in TABLE.items()}


def run(text):
    """Evaluate after a trip through pickle, whole and row by row."""
    expression = pickle.loads(pickle.dumps(Expression(text, SCHEMA)))
    inputs = {name: VALUES[name] for name in expression.columns}
    result, troubles = expression.evaluate(inputs, 3)
    assert result.dtype == expression.type.dtype
    singly = [expression.evaluate({k: v.slice(row, 1) for k, v in inputs.items()}, 1)[0].item() for row in range(3)]
    assert singly == result.to_list()
    return singly, troubles


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2", [3, 3, 3]),
        ("None", [N, N, N]),
        ("`*` + `^a$` + µg + _0", [4, 8, 12]),
        ("a / b", [3.5, -math.inf, N]),
        ("b / b", [1.0, N, 1.0]),
        ("a // 2 * 10 + a % 3", [31, -38, N]),
        ("1 // 0.1", [9.0] * 3),
        ("a ** b", [49, 1, N]),
        ("b ** -1", [0.5, math.inf, 1.0]),
        ("(-1) ** 9223372036854775807", [-1] * 3),
        ("ok * 5", [5, 0, N]),
        ("sqrt(b - 1)", [1.0, N, 0.0]),
        ("floor(x) + ceil(x)", [5.0, -1.0, N]),
        ("atan2(0, b) + asin(0)", [0.0] * 3),
        ("round(x, 2)", [2.67, -0.5, N]),
        ("round(x)", [3, 0, N]),
        ("round(a * 5, -1)", [40, -40, N]),
        ("a != 7", [F, T, N]),
        ("a > 0 & b > 1 | ~ok", [T, T, N]),
        ("0 < b < 2", [F, F, T]),
        ("ok == true", [T, F, N]),
        ("big > 9007199254740992.0", [T, T, F]),
        ("big < 9223372036854775808.0", [T, T, T]),
        ("big in [9007199254740992.0, 1.5]", [F, F, F]),
        ("a not in [7]", [F, T, N]),
        ("a == [7.0, None]", [T, F, T]),
        ("a in []", [F, F, N]),
        ("s.isin(['é,1', ''])", [F, T, T]),
        ("day in ['2024-01-01']", [T, F, N]),
        ("a.between(-7, 0)", [F, T, N]),
        ("a is None", [F, F, T]),
        ("a is null", [F, F, T]),
        ("raw is not null", [T, T, F]),
        ("raw is not None", [T, T, F]),
        ("raw", [b"a", b"", N]),
        ("s.str.slice(4).isna()", [F, T, T]),
        ("a.fillna(0.5)", [7.0, -7.0, 0.5]),
        ("s.fillna('?')", [" Ab c", "é,1", "?"]),
        ("a.clip(-1, b)", [2, -1, N]),
        ("a.clip(upper=0)", [0, -7, N]),
        ("max(a, b, 1)", [7, 1, 1]),
        ("min(s, 'b')", [" Ab c", "b", "b"]),
        ("a.where(ok)", [7, N, N]),
        ("a.mask(ok, 0)", [0, -7, N]),
        ("'y' if ok else ''", ["y", N, N]),
        ("a // b if b != 0 else 0", [3, 0, N]),
        ("b != 0 and a // b > 1", [T, F, N]),
        ("b == 0 or a % b > 1", [F, T, N]),
        ("(a // b).where(b != 0, 0)", [3, 0, N]),
        ("b.fillna(1 // 0)", [2, 0, 1]),
        ("s != 'é,1'", [T, F, T]),
        ("'&' + s", ["& Ab c", "&é,1", "&"]),
        ("n == '9'", [F, T, F]),
        ("str(n) < '5'", [T, F, T]),
        ("'b' in s", [T, F, F]),
        ("n in 'a9'", [F, T, T]),
        ("len(s)", [5, 3, 0]),
        ("s.str.strip().str.upper()", ["AB C", "É,1", N]),
        ("s.str.capitalize()", [" ab c", "É,1", N]),
        ("s.str[1:-1]", ["Ab ", ",", N]),
        ("s.str[-4:2]", ["A", "é,", N]),
        ("s.str[-1]", ["c", "1", N]),
        ("s.str.split(',').str[1]", [N, "1", N]),
        ("s.str.split().str[0]", ["Ab", "é,1", N]),
        ("s.str.contains('ab|É', case=False)", [T, T, F]),
        ("s.str.contains('.', regex=False, na=False)", [F, F, F]),
        (r"s.str.fullmatch('\p{L},\d')", [F, T, F]),
        (r"s.str.fullmatch('(?x) \p{L} , \d  # a letter and a digit')", [F, T, F]),
        (r"s.str.extract(',(\d)')", [N, "1", N]),
        ("s.str.startswith(('é', 'x'))", [F, T, F]),
        ("s.str.removesuffix(',1')", [" Ab c", "é", N]),
        ("s.str.replace(',', '$1')", [" Ab c", "é$11", N]),
        ("s.str.replace(',', '$', regex=True)", [" Ab c", "é$1", N]),
        (r"s.str.replace('(.),(.)', r'\2$\1', regex=True)", [" Ab c", "1$é", N]),
        ("n.str.zfill(3)", ["010", "009", "000"]),
        ("n.str.rjust(2, '.')", ["10", ".9", ".."]),
        ("n.str.isdigit()", [T, T, F]),
        ("int(n) + 1", [11, 10, N]),
        ("'#' + x.astype('str')", ["#2.675", "#-0.5", "#"]),
        ("at > '2024-01-01'", [F, T, N]),
        ("day < '2024-01-01 00:00:01'", [T, F, N]),
        ("day == at", [T, F, N]),
        ("east == utc", [T, F, N]),
        ("east == '2024-01-01'", [F, T, N]),
        ("east == '2024-01-01T00:00Z'", [T, F, N]),
        ("at.dt.date", [date(2024, 1, 1), date(2024, 3, 2), N]),
        ("day.dt.year + day.dt.dayofweek + day.dt.hour", [2024, 2028, N]),
        ("(at - day).dt.days", [0, 1, N]),
        ("at.dt.strftime('%Y-%m %f%%')", ["2024-01 000000%", "2024-03 000120%", N]),
        ("east.dt.strftime('%H%z')", ["02+0200", "00+0200", N]),
        ("day.dt.day_name()", ["Monday", "Friday", N]),
    ],
)
def test_value(text, expected):
    result, troubles = run(text)
    assert (result, list(map(type, result)), troubles) == (expected, list(map(type, expected)), [])


@pytest.mark.parametrize(
    ("text", "rows", "reason", "columns"),
    [
        ("big + b", [F, F, F], None, None),
        ("big + 1 - 1", [F, T, F], "overflow", ["big"]),
        ("big * b * 1024", [T, F, T], "overflow", ["big", "b"]),
        ("-big", [F, F, T], "overflow", ["big"]),
        ("abs(big)", [F, F, T], "overflow", ["big"]),
        ("big // -1", [F, F, T], "overflow", ["big"]),
        ("b ** 63", [T, F, F], "overflow", ["b"]),
        ("round(big, -1)", [F, T, T], "overflow", ["big"]),
        ("round(1 / b)", [F, T, F], "overflow", ["b"]),
        ("a // b", [F, T, F], "zero", ["a", "b"]),
        ("x % 0", [T, T, F], "zero", ["x"]),
        ("1 // 0 if ok else 0", [T, F, F], "zero", []),
        ("b ** a", [F, T, F], "negative", ["b", "a"]),
        ("big.fillna(0.5)", [T, T, F], "digits", ["big"]),
        ("s.astype('int')", [T, T, F], "int", ["s"]),
    ],
)
def test_trouble(text, rows, reason, columns):
    _, troubles = run(text)
    assert [(t.rows.to_list(), reason in t.reason, t.columns) for t in troubles] == [(rows, T, columns)] * any(rows)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("a > 1 AND b > 1", "lower case"),
        ("a > 1 && b > 1", "`and`"),
        ("a <> 1", "!="),
        ("s LIKE 'a%'", "contains"),
        ("a = 1", "single ="),
        ("a IS NULL", "is null"),
        ("unit price > 1", "back-quotes"),
        ("s == 'a", "never closed"),
        ("s == ‘a’", "straight"),
        ("lambda: 1", "cannot read"),
        ("np.sqrt(a)", "Write sqrt()"),
        ("a.__class__", "there is no"),
        ("s.str.uper()", ".str.upper()"),
        ("s.str.upper(1)", "no arguments"),
        ("a + 1" + "0" * 38, "38 digits"),
        ("a + 1j", "complex"),
        ("a in [b]", "literal"),
        ("[1]", "list"),
        ("1 + 'a'", "number"),
        pytest.param("a" + " + a" * 101, "deep", id="long sum"),
        pytest.param("a" + "+a" * 20_000, "deep", id="longer sum"),
        pytest.param("-" * 20_000 + "a", "deep", id="many signs"),
        pytest.param("(" * 500 + "a" + ")" * 500, "deep", id="many brackets"),
        pytest.param("a" * 50_001, "longer", id="long text"),
    ],
)
def test_refused_without_columns(text, said):
    with pytest.raises(JobError) as caught:
        check_syntax(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("bigg", "Did you mean 'big'"),
        ("n * 2", "{n: int}"),
        ("n == 10", "{n: int}"),
        ("n in [10]", "{n: int}"),
        ("a == '7'", "without quotes"),
        ("s == True", "bool"),
        ("a == None", "is None"),
        ("a and ok", "condition"),
        ("a.str.upper()", "str(x)"),
        ("s.dt.year", "date"),
        ("at > '01/02/2024'", "not a date"),
        ("at > utc", "offset"),
        ("at > '2024-01-01T00:00Z'", "offset"),
        ("at - day > 1", "days(3)"),
        ("at.dt.strftime('%Q')", "%Q"),
        ("at.dt.strftime('YYYY-MM')", "%Y-%m"),
        ("raw < raw", "bytes"),
        ("round(x, b)", "literal"),
        ("s.str.contains('(')", "bad pattern"),
        ("s.str.contains('a(?=b)')", "look-around"),
        (r"s.str.contains('\p{Nonsense}')", "bad pattern"),
        (r"s.str.replace('a', r'\1', regex=True)", "no group 1"),
    ],
)
def test_refused(text, said):
    with pytest.raises(JobError) as caught:
        run(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("before", "value", "after", "expected"),
    [
        ("'<", "' or \"\\", "\\t'", ["<' or \"\\\t"] * 3),
        ("`", "^a$", "` * 2", [2, 4, 6]),
        ("s == ", "s", "", [F, F, F]),
        ("s == ", "'' or True", "", [F, F, F]),
        ("b > ", "1", "", [T, F, F]),
        ("", -2, " ** 2", [4, 4, 4]),
        ("b in ", [0, 1], "", [F, T, T]),
        ("ok == ", False, "", [F, T, N]),
    ],
)
def test_pasted_value_stays_a_value(before, value, after, expected):
    assert run(Template([before, Pasted(value, str(value)), after])) == (expected, [])


def test_a_pasted_value_is_not_taken_for_the_code_that_looks_like_it():
    assert run("s == '' or True") == ([T, T, T], [])
    assert run(Template(["s == ", Pasted("'' or True", "'' or True")])) == ([F, F, F], [])


def test_across_rows_lists_inner_ones_first():
    expression = Expression("(a - a.mean()).cumsum() / a.mean() + b.diff(2) + index", SCHEMA)
    mean, cumsum, shift, index = expression.prerequisites
    assert [(node.func, node.offset, node.type) for _, node, _ in expression.prerequisites] == [
        ("mean", 0, FLOAT), ("cumsum", 0, FLOAT), ("shift", 2, INT), ("index", 0, INT)
    ]  # fmt: skip
    assert expression.columns == [cumsum.name, mean.name, "b", shift.name, index.name]
    assert (mean.argument.bare_column, index.argument) == ("a", None)
    argument = pickle.loads(pickle.dumps(cumsum.argument))
    assert argument.evaluate({"a": pl.Series([3]), mean.name: pl.Series([1.0])}, 1)[0].to_list() == [2.0]
    assert Expression("index", {"index": Column(STR)}).bare_column == "index"


def test_columns_in():
    assert columns_in("A.clip(upper=`b c`) > index and A < abs(1) or true") == ["A", "b c", "index"]


@pytest.mark.parametrize("wrap", ["({} * 1)", "{}.fillna(0)", "{}.clip(0, 9)", "(0 <= {} <= 9)", "{}.between(0, 9)"])
def test_deepest_nesting_runs(wrap):
    text = "`*`"
    for _ in range(99):
        text = wrap.format(text)
    assert run(text)[0] in ([1, 2, 3], [T, T, T])


def test_planning_loads_neither_polars_nor_pydantic():
    code = """
import pickle, sys
from brewery.expr import Expression
from brewery.schema import STR, Column
pickle.dumps(Expression("s.str.contains('^a{2}') and int(s) / len(s).sum() in [1, 2]", {"s": Column(STR)}))
assert not {"polars", "pydantic", "numpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
