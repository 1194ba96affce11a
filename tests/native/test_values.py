"""Parsing and printing single values."""

import math
import random
import struct
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest

from brewery.native import Cells, Dialect, Notation, padded, parse_column, parse_strings, print_column

BAD = "bad"
INT, FLOAT, BOOL, DATE, DATETIME = map(Notation, ["int", "float", "bool", "date", "datetime"])
CENTS = Notation("decimal", precision=5, scale=2)
DAY = date(2024, 1, 2)


def at(*time):
    return datetime(2024, 1, 2, *time)


def bad(*texts):
    return dict.fromkeys(texts, BAD)


TABLES = {
    INT: {"0": 0, "-0": 0, "007": 7, " 3 ": 3, "+4": 4, "-12": -12, "2.0": 2, "2.": 2, "1e3": 1000, "1.5E+1": 15}
    | {"100e-2": 1, "9007199254740993.0": 2**53 + 1, str(2**63 - 1): 2**63 - 1, str(-(2**63)): -(2**63)}
    | bad("2.5", "2.6", "1e-1", "two", "1,000", "1_000", "0x10", "-", "+", ".", "+-1", "--1", "1e", "1 2", "inf", "١")
    | bad(str(2**63), str(-(2**63) - 1), "1e19", "1e999999999999", "1.00000000000000000001"),
    FLOAT: {"1.5": 1.5, "1.50": 1.5, "01.5": 1.5, "1": 1.0, "-0.0": -0.0, "-0": -0.0, ".5": 0.5, "5.": 5.0}
    | {" +1E3\t": 1000.0, "0.00001": 1e-5, "5e-324": 5e-324, "inf": math.inf, "-Infinity": -math.inf}
    | bad("NA", "nan", "-NaN", "null", "1,5", "1.2.3", ".", "-", "e5", "1e", "0x1p3", "1_0", "1e999", "1.5f"),
    FLOAT._replace(decimal=","): {"1,5": 1.5, "-0,25": -0.25, "1,5e3": 1500.0, "7": 7.0, "1.000,5": 1000.5}
    | bad("1.5", "1.000"),
    FLOAT._replace(currency="$"): {"$1,200.50": 1200.5, "($2)": -2.0, "$(2)": -2.0, "-$ 2": -2.0, "$-2": -2.0}
    | {"2.5-": -2.5, "2- $": -2.0, "\u22122": -2.0, "\u200e2\xa0$": 2.0}
    | {"$-": 0.0, " $ -   ": 0.0, "-\xa0$": 0.0}
    | bad("$--", "€-", "$+", "$()")
    | bad("$", "()", "(-2)", "-2-", "(2", "$2$", "€2", "2%", "1,200", "1$2"),
    CENTS: {"1.50": Decimal("1.50"), "-1.5": Decimal("-1.50"), "-0": Decimal("0.00"), ".5": Decimal("0.50")}
    | {"999.99": Decimal("999.99"), "0007.": Decimal("7.00"), "1.500": Decimal("1.50"), "15e-1": Decimal("1.50")}
    | bad("1.505", "1000", "1e3", "inf", "nan", ".", "1.2.3", "1,5"),
    CENTS._replace(precision=38, scale=0): {"9" * 38: Decimal("9" * 38)} | bad("1" + "0" * 38),
    DATETIME._replace(layout="epoch_ms", offset_min=0): {"1704164645000.5": at(3, 4, 5, 500)}
    | bad("1.0001", "1704164645000000", "soon"),
    DATETIME._replace(layout="excel"): {"45293.1278356481": at(3, 4, 5)} | bad("60", "1e9", "inf"),
    FLOAT._replace(decimal=",", thousands="."): {"1.234,5": 1234.5, "1.234": 1234.0, "-1.234.567": -1234567.0}
    | bad("1.5", "1.2345", ".123", "1,234.5", "0.125", "-0.125", "1234.567"),
    FLOAT._replace(thousands=","): {"1,234.5": 1234.5, "1234.5": 1234.5, "12,34,567.5": 1234567.5}
    | bad("1,5", "1,,234", "1,234,", "1.234,567", "0,125", "123,45,678", "1,234,56,789", "1,23,456,789"),
    INT._replace(decimal=",", thousands="\u202f"): {"1\u202f234": 1234, "1\u202f234,00": 1234} | bad("1\u202f234,5"),
    BOOL: dict.fromkeys(["True", "true", "1", "YES", "Oui", " on ", "t", "Y"], True)
    | dict.fromkeys(["False", "FALSE", "0", "no", "non", "oFF", "f", "N\u00a0"], False)
    | bad("tr", "j", "2", "1.0", "truee", "falsey"),
    DATE: {"2024-01-02": DAY, " 2024-1-2 ": DAY, "2024-01-02T00:00:00": DAY, "2000-02-29": date(2000, 2, 29)}
    | {"0001-01-01": date.min, "9999-12-31": date.max}
    | bad("2023-02-29", "1900-02-29", "2024-13-01", "2024-00-10", "2024-04-31", "2024-01-00", "0000-01-01")
    | bad("2024-01-02 00:00:01", "2024/01/02", "24-01-02", "2024-01-02x", "2024-01"),
    DATE._replace(layout="%d/%m/%Y"): {"02/01/2024": DAY, "2/1/2024": DAY} | bad("01/13/2024", "2/1/24", "2024-01-02"),
    DATE._replace(layout="%m/%d/%y"): {"1/2/24": DAY, "1/2/69": date(1969, 1, 2), "1/2/68": date(2068, 1, 2)},
    DATE._replace(layout="%Y%m%d"): {"20240102": DAY} | bad("2024111", "202412", "202401021"),
    DATE._replace(layout="%a, %d %b %Y"): {"Tue, 2 Jan 2024": DAY, "tuesday,  02 JANUARY 2024": DAY}
    | {"Mon, 2 Sept 2024": date(2024, 9, 2)}
    | bad("Tue, 2 Janu 2024", "Xyz, 2 Jan 2024"),
    DATETIME: {"2024-01-02": at(), "2024-01-02 03:04:05": at(3, 4, 5), "2024-01-02T03:04:05": at(3, 4, 5)}
    | {"2024-01-02 3:04": at(3, 4), "2024-01-02 12:00 AM": at(0), "2024-01-02, 1:00pm": at(13)}
    | {"2024-01-02 03:04:05.12": at(3, 4, 5, 120000), "2024-01-02T03:04:05,123456000": at(3, 4, 5, 123456)}
    | bad("2024-01-02 24:00:00", "2024-01-02 03:60:00", "2024-01-02 03:04:60", "2024-01-02 13:00 PM")
    | bad("2024-01-02 03:04:05.1234567", "2024-01-02 03:04:05.", "2024-01-02T03:04:05Z", "2024-01-02_03:04:05"),
    DATETIME._replace(offset_min=120): {"2024-01-02T03:00:00Z": at(5), "2024-01-02 03:00:00+02:00": at(3)}
    | {"2024-01-02 03:00 -0330": at(8, 30), "2024-01-01T23:00:00+00": at(1), "2024-01-02 03:00 UTC": at(5)}
    | bad("2024-01-02 03:00:00", "2024-01-02", "2024-01-02 03:00+24:00", "2024-01-02 03:00+02:60", "2024-01-02 3:00+2"),
    DATETIME._replace(layout="%d.%m.%Y %I:%M:%S.%f %p", any_time=False): {"2.1.2024 3:04:05.5 PM": at(15, 4, 5, 500000)}
    | bad("2.1.2024", "2.1.2024 0:04:05.5 PM", "2.1.2024 3:04:05.5 PM 10:00"),
    DATETIME._replace(layout="%Y%m%d%H%M%z", any_time=False, offset_min=0): {"202401020304+0100": at(2, 4)},
}


def printed(values, offset_min=None):
    return pl.Series(print_column(values, offset_min)).to_list()


def parsed(texts, notation):
    return pl.Series(parse_strings(texts, notation.native()).values).to_list()


def from_cells(text, notation):
    data = f"{text}|9\n".encode()
    return Cells(padded([data]), Dialect(2, "|").native(), 0, len(data), len(data), True).read(0, None, notation)


@pytest.mark.parametrize(
    ("notation", "text", "expected"),
    [(notation, *case) for notation, table in TABLES.items() for case in (table | {"": None, "  ": None}).items()],
)
def test_parses(notation, text, expected):
    native = notation.native()
    for cast in parse_strings([text], native), parse_column(pl.Series([text]), native), from_cells(text, native):
        values = pl.Series(cast.values)
        assert repr(values[0]) == repr(None if expected is BAD else expected)
        assert (cast.bad is not None) == (expected is BAD)
        assert not cast.canonical or printed(values, notation.offset_min) == [text or None]


@pytest.mark.parametrize(
    ("notation", "texts", "odd_one"),
    [
        (INT, ["0", "-12", "", "1234567890123456789"], "012"),
        (FLOAT, ["0.0", "-1.5", "", "0.0001", "1234567.12345678"], "1.50"),
        (CENTS, ["0.00", "-1.50", "", "999.99"] * 20, "1.5"),
        (BOOL, ["True", "", "False"], "true"),
        (DATE, ["2024-01-02", ""], "2024-1-2"),
        (DATETIME, ["2024-01-02 03:04:05", ""], "2024-01-02T03:04:05"),
    ],
)
def test_a_column_is_canonical_if_every_text_is(notation, texts, odd_one):
    assert parse_strings(texts, notation.native()).canonical
    assert not parse_strings([odd_one, *texts], notation.native()).canonical


def test_flags_bad_rows_but_not_missing_ones():
    cast = parse_column(pl.Series(["1", "x", None, ""] * 5)[1:], INT.native())
    assert pl.Series(cast.values).to_list() == ([1, None, None, None] * 5)[1:]
    assert pl.Series(cast.bad).to_list() == ([False, True, False, False] * 5)[1:]


@pytest.mark.parametrize(("precision", "scale"), [(1, 0), (5, 2), (7, 7), (12, 7), (18, 8), (38, 0), (38, 2), (38, 38)])
def test_decimals_print_and_read_back(precision, scale):
    rng, notation = random.Random(4), Notation("decimal", precision=precision, scale=scale)
    counts = [rng.choice([1, -1]) * rng.randrange(10 ** rng.randint(0, precision)) for _ in range(1000)]
    values = [Decimal(f"{count}e-{scale}") for count in sorted(counts, key=abs)]
    texts = [f"{value:f}" for value in values]
    assert printed(pl.Series(values, dtype=pl.Decimal(precision, scale))) == texts
    assert parsed(texts, notation) == values
    assert parsed([text.rstrip("0").rstrip(".") if scale else text for text in texts], notation) == values


def test_floats_parse_as_python_has_them():
    rng = random.Random(1)
    for _ in range(5000):
        whole, places = ("".join(rng.choices("0000123456789", k=rng.randint(1, most))) for most in (9, 12))
        text = f"{rng.choice(['', '-'])}{whole}.{places}"
        cast = parse_strings([text], FLOAT.native())
        assert repr(pl.Series(cast.values)[0]) == repr(float(text))
        assert not cast.canonical or repr(float(text)) == text


def test_floats_print_as_repr_and_read_back():
    rng = random.Random(2)
    edges = [2.0**power for power in range(-1074, 1024)] + [float(f"1e{power}") for power in range(-323, 309)]
    values = [0.0, math.inf, *edges, *(math.nextafter(edge, side) for edge in edges for side in (0, math.inf))]
    values += [value for value in struct.unpack("20000d", rng.randbytes(160_000)) if not math.isnan(value)]
    values += [math.ldexp(rng.getrandbits(53), rng.randint(-70, 5)) for _ in range(30_000)]
    values += [rng.getrandbits(rng.randint(1, 56)) / 10 ** rng.randrange(20) for _ in range(30_000)]
    values += [-value for value in values[::7]]
    texts = list(map(repr, values))
    assert printed(pl.Series(values)) == texts
    assert parsed(texts, FLOAT) == values


def test_ints_print_and_read_back():
    values = [sign * (10**power + step) for power in range(19) for step in (-1, 0, 1) for sign in (1, -1)]
    texts = list(map(str, values))
    assert printed(pl.Series(values)) == texts
    assert parsed(texts, INT) == values


def test_dates_print_and_read_back():
    days = [*range(1, date.max.toordinal(), 211), *range(DAY.toordinal() - 800, DAY.toordinal() + 800)]
    values = list(map(date.fromordinal, days))
    texts = list(map(str, values))
    assert printed(pl.Series(values)) == texts
    assert parsed(texts, DATE) == values


@pytest.mark.parametrize("offset_min", [None, 0, 330, -30])
def test_datetimes_print_and_read_back(offset_min):
    rng = random.Random(3)
    steps = [timedelta(seconds=rng.randrange(3 * 10**11), microseconds=rng.choice([0, 1, 120000])) for _ in range(2000)]
    values = [datetime.min + step for step in steps]
    zone = None if offset_min is None else timezone(timedelta(minutes=offset_min))
    texts = [str(value.replace(tzinfo=zone)) for value in values]
    assert printed(pl.Series(values), offset_min) == texts
    assert parsed(texts, DATETIME._replace(offset_min=offset_min)) == values
