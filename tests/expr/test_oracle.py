"""Random expressions against plain Python, row by row and bit for bit."""

import math
import operator
import random

import polars as pl
import pytest

from brewery.expr import Expression
from brewery.schema import FLOAT, INT, Column

SCHEMA = {"i": Column(INT), "j": Column(INT), "x": Column(FLOAT), "y": Column(FLOAT)}
INTS = [0, 1, -1, 2, 3, -7, 10, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 1.0, -1.0, 0.1, 0.5, -2.5, 2.675, 10.0, 2.0**53, 2.0**63, 1e300]
SIGNS = {"<": operator.lt, "==": operator.eq, "!=": operator.ne, ">=": operator.ge}


def divide(a, b):
    return a / b if b else a * math.copysign(math.inf, b)


KERNELS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "//": operator.floordiv,
    "%": operator.mod,
}


def checked(kernel, *values):
    if None in values:
        return None
    result = kernel(*values)
    if isinstance(result, int) and not -(2**63) <= result < 2**63:
        raise OverflowError
    return result if result == result else None


def generate(rng, depth):
    """Return an expression's text, whether it is a float, and its meaning for a row."""
    if depth == 0:
        if rng.random() < 0.6:
            name = rng.choice("ijxy")
            return name, name in "xy", lambda row: row[name]
        value = rng.choice(INTS + FLOATS)
        return f"({value})", isinstance(value, float), lambda row: value
    (a, a_real, f), (b, b_real, g) = (generate(rng, rng.randrange(depth)) for _ in "ab")
    form = rng.choice([*KERNELS, "if", "round", "neg"])
    if form == "neg":
        return f"(-{a} + 0)", a_real, lambda row: checked(lambda v: -v + 0, f(row))
    if form == "round":
        digits = rng.randint(-2, 4)
        return f"round({a}, {digits})", a_real, lambda row: checked(round, f(row), digits)
    if form == "if":
        (c, _, h), sign = generate(rng, depth - 1), rng.choice(list(SIGNS))
        real = a_real or b_real

        def choose(row):
            value = f(row) if checked(SIGNS[sign], h(row), row["x"]) else g(row)
            if real and value is not None and float(value) != value:
                raise OverflowError
            return checked(float if real else int, value)

        return f"({a} if {c} {sign} x else {b})", real, choose
    return f"({a} {form} {b})", a_real or b_real or form == "/", lambda row: checked(KERNELS[form], f(row), g(row))


def outcomes(text, frame):
    result, troubles = Expression(text, SCHEMA).evaluate(frame.to_dict(), len(frame))
    bad = {row for trouble in troubles for row in trouble.rows.arg_true()}
    return ["trouble" if row in bad else repr(value) for row, value in enumerate(result)]


def oracle(meaning, row):
    try:
        return repr(meaning(row))
    except ArithmeticError:
        return "trouble"


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions(seed):
    rng = random.Random(seed)
    cells = {name: [rng.choice([*INTS, None, *rng.sample(range(-999, 999), 6)]) for _ in range(40)] for name in "ij"}
    cells |= {
        name: [rng.choice([*FLOATS, None, -0.0, math.inf, *[rng.uniform(-99, 99)] * 6]) for _ in range(40)]
        for name in "xy"
    }
    frame = pl.DataFrame(cells)
    for _ in range(100):
        text, _, meaning = generate(rng, 3)
        if "(-(-9223372036854775808)" in text:  # A literal too large, which is refused before the run.
            continue
        expected = [oracle(meaning, row) for row in frame.iter_rows(named=True)]
        assert outcomes(text, frame) == expected, text
        assert [outcomes(text, frame[row])[0] for row in range(3)] == expected[:3], text


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("x / 10", lambda x: x / 10),
        ("x % 0.1", lambda x: x % 0.1),
        ("0 - (x - x)", lambda x: 0.0),
        ("x ** 3", lambda x: x**3),
        ("abs(x) ** 0.5", lambda x: abs(x) ** 0.5),
        *((f"round(x, {n})", lambda x, n=n: round(x, n)) for n in (-1, 0, 1, 2, 3, 12, 22)),
    ],
)
def test_floats_at_any_batch_size(text, meaning):
    rng = random.Random(0)
    cells = [rng.randint(-(10**6), 10**6) * 5 / 10 ** rng.randrange(5) for _ in range(5000)]
    expected = [repr(meaning(cell)) for cell in cells]
    frame = pl.DataFrame({"x": cells})
    assert outcomes(text, frame) == expected
    assert [outcomes(text, frame[row])[0] for row in range(100)] == expected[:100]
