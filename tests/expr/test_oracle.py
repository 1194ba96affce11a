"""Random expressions against plain Python, row by row and bit for bit."""

import calendar
import decimal
import math
import operator
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from brewery.expr import Expression
from brewery.schema import FLOAT, INT, Column, types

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


def outcomes(text, frame, schema=SCHEMA, show=repr):
    result, troubles = Expression(text, schema).evaluate(frame.to_dict(), len(frame))
    bad = {row for trouble in troubles for row in trouble.rows.arg_true()}
    return ["trouble" if row in bad else show(value) for row, value in enumerate(result)]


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
        if "(-(-9223372036854775808)" in text:  # A literal too large for an int is a decimal.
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


DECIMALS = {"p": (9, 2), "q": (18, 4), "r": (38, 0), "t": (38, 9)}


def scale_of(value):
    return -value.as_tuple().exponent


def at_scale(value, scale):
    result = value.quantize(Decimal(1).scaleb(-scale), decimal.ROUND_HALF_UP)
    if abs(result.scaleb(scale)) >= 10**38:
        raise OverflowError
    return result + 0  # No zero is negative.


def floored(a, b):
    return (a / b).to_integral_value(decimal.ROUND_FLOOR)


DECIMAL_RULES = {
    "{} + {}": lambda a, b: at_scale(a + b, max(scale_of(a), scale_of(b))),
    "{} - {}": lambda a, b: at_scale(a - b, max(scale_of(a), scale_of(b))),
    "{} * {}": lambda a, b: at_scale(a * b, scale_of(a) + scale_of(b)),
    "{} / {}": lambda a, b: at_scale(a / b, max(scale_of(a), scale_of(b)) + 6),
    "{} // {}": lambda a, b: at_scale(floored(a, b), 0),
    "{} % {}": lambda a, b: at_scale(a - b * floored(a, b), max(scale_of(a), scale_of(b))),
    "max({}, {})": lambda a, b: max(at_scale(each, max(scale_of(a), scale_of(b))) for each in (a, b)),
    "round({}, 1) + {}": lambda a, b: at_scale(at_scale(a, 1) + b, max(1, scale_of(b))),
    "round({} / {}, 2)": lambda a, b: at_scale(at_scale(a / b, max(scale_of(a), scale_of(b)) + 6), 2),
    "{} < {}": operator.lt,
    "{} == {}": operator.eq,
}


@pytest.mark.parametrize("seed", range(6))
def test_decimals(seed):
    """Small values take the kernels, and large ones Python's integers."""
    rng, most = random.Random(seed), [3, 12, 38][seed % 3]
    schema = {name: Column(types.decimal(*digits)) for name, digits in DECIMALS.items()}

    def cell(precision, scale):
        limit = 10 ** rng.randint(0, min(precision, most)) - 1
        return Decimal(f"{rng.choice([limit, -limit, rng.randint(-limit, limit) // 10 * 5])}e-{scale}")

    cells = {name: [cell(*digits) for _ in range(60)] for name, digits in DECIMALS.items()}
    frame = pl.DataFrame(cells, {name: column.type.dtype for name, column in schema.items()})
    with decimal.localcontext(prec=200):
        for form, rule in DECIMAL_RULES.items():
            for _ in range(12):
                names = rng.sample([rng.choice("pqrt"), rng.choice([*"pqrt", "-2", "0.40", "1e-3", "8"])], 2)
                if form.startswith("round({},") and names[0] not in cells:
                    continue
                operands = zip(*(cells.get(name) or [Decimal(name)] * 60 for name in names), strict=True)
                expected = [oracle(lambda pair, rule=rule: rule(*pair), pair) for pair in operands]
                assert outcomes(form.format(*names), frame, schema) == expected, form.format(*names)


def placed(clock, zone):
    """A wall-clock time in a zone, unless that is skipped or repeated there."""
    local = clock.replace(tzinfo=zone, fold=0)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise ArithmeticError
    return local


def months_later(local, months):
    year, month = divmod(local.year * 12 + local.month - 1 + months, 12)
    return local.replace(year, month + 1, min(local.day, calendar.monthrange(year, month + 1)[1]))


def start_of_day(local):
    return local.replace(hour=0, minute=0, second=0, fold=0).astimezone(UTC).astimezone(local.tzinfo)


ZONE_RULES = {
    "t.dt.day * 100 + t.dt.hour": lambda t: t.day * 100 + t.hour,
    "t.dt.date": lambda t: t.date(),
    "t + hours(25)": lambda t: (t.astimezone(UTC) + timedelta(hours=25)).astimezone(t.tzinfo),
    "t + days(1)": lambda t: placed(t + timedelta(1), t.tzinfo),
    "t - months(1)": lambda t: placed(months_later(t, -1), t.tzinfo),
    "t.dt.floor('day')": start_of_day,
    "t.dt.floor('minute')": lambda t: t.replace(second=0),
    "t.dt.tz_convert('Asia/Tokyo')": lambda t: t.astimezone(ZoneInfo("Asia/Tokyo")),
    "t.dt.tz_localize(None).dt.tz_localize('America/Havana')": lambda t: placed(t, ZoneInfo("America/Havana")),
    "t >= '2018-11-04'": lambda t: t.date().isoformat() >= "2018-11-04",
}


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe"])
def test_zones(zone):
    """Around each change of the clocks in these zones in one year, and a month after it."""
    days = ["02-17", "03-10", "03-24", "03-31", "04-24", "10-06", "10-27", "11-03", "11-27", "12-03"]
    starts = [datetime.fromisoformat(f"2018-{day}T00:00:07Z") for day in days]
    instants = [start + timedelta(minutes=20 * step) for start in starts for step in range(-40, 120)]
    schema = {"t": Column(types.in_zone(zone))}
    frame = pl.DataFrame({"t": pl.Series(instants).dt.convert_time_zone(zone)})
    for text, rule in ZONE_RULES.items():
        expected = [oracle(lambda t, rule=rule: str(rule(t)), t.astimezone(ZoneInfo(zone))) for t in instants]
        for rows in (slice(None), slice(None, None, 9)):  # Many rows for each day take a table of days.
            assert outcomes(text, frame[rows], schema, lambda value: repr(str(value))) == expected[rows], text
