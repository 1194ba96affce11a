"""Decimals, times, lists, structs and JSON in expressions."""

import hashlib
import hmac
import pickle
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from brewery.errors import JobError
from brewery.expr import Expression
from brewery.expr.signatures import SIGNATURES
from brewery.schema import BOOL, BYTES, DATE, DATETIME, DURATION, FLOAT, INT, JSON, STR, TIME, UUID, Column, Type, casts
from brewery.schema.types import decimal, in_zone, list_of, map_of, struct_of

N = None
ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
RUN_TIME = datetime(2031, 3, 14, 23, 30, tzinfo=UTC)
EVES = [datetime(2031, 3, 29, 11, tzinfo=UTC), datetime(2031, 10, 26, 1, 30, tzinfo=UTC), N]
TABLE = {
    "n": (INT, [2, -1, N]),
    "x": (FLOAT, [0.5, 2.0, N]),
    "ok": (BOOL, [True, False, N]),
    "s": (STR, ["é,b,,c", "FR", N]),
    "price": (decimal(18, 2), [Decimal("2.50"), Decimal("-0.05"), N]),
    "huge": (decimal(38, 0), [Decimal(10**38 - 1), Decimal(3), N]),
    "day": (DATE, [date(2031, 1, 31), date(2032, 2, 29), N]),
    "at": (DATETIME, [datetime(2031, 3, 30, 2, 30), datetime(2031, 10, 26, 2, 30, 5), N]),
    "east": (Type("datetime", 120), [datetime(2031, 3, 29, 13), datetime(2031, 1, 1), N]),
    "local": (in_zone("Europe/Berlin"), EVES),
    "fine": (DATETIME._replace(unit="ns"), [1, -1, N]),
    "clock": (TIME, [time(8, 30), time(23, 59, 59), N]),
    "span": (DURATION, [timedelta(hours=36), timedelta(seconds=-1.5), N]),
    "raw": (BYTES, [b"a", b"\xff", N]),
    "id": (UUID, [ID, ID[::-1], N]),
    "doc": (JSON, ['{"a": {"b": [1.10, "x"]}, "n": 12345678901234567890123}', '{"a": "text", "n": null}', N]),
    "tags": (JSON, ['["a", 1.0, "2"]', "[]", N]),
    "ints": (list_of(INT), [[1, N, 2], [], N]),
    "prices": (list_of(decimal(5, 2)), [[Decimal("0.10")], [Decimal("2.00")], N]),
    "pair": (struct_of({"^a$": INT, "l": list_of(STR)}), [{"^a$": 1, "l": ["p"]}, {"^a$": N, "l": []}, N]),
    "stock": (map_of(STR, INT), [[{"key": "a", "value": 1}], [{"key": "b", "value": 2}, {"key": "FR", "value": 3}], N]),
}
SCHEMA = {name: Column(of) for name, (of, _) in TABLE.items()}
VALUES = {name: pl.Series(cells, dtype=of.dtype) for name, (of, cells) in TABLE.items()}


def run(text):
    """The three rows as they print, with `!` for a bad one; the same whole and row by row."""
    expression = pickle.loads(pickle.dumps(Expression(text, SCHEMA, RUN_TIME)))

    def printed(start, height):
        result, failures = expression.evaluate({name: VALUES[name].slice(start, height) for name in TABLE}, height)
        assert result.dtype == expression.type.dtype and (expression.can_fail or not failures), text
        bad = {row for failure in failures for row in failure.rows.arg_true()}
        return ["!" if row in bad else cell or "" for row, cell in enumerate(casts.to_text(result, expression.type))]

    assert printed(0, 3) == [printed(row, 1)[0] for row in range(3)], text
    return "|".join(printed(0, 3))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price * 1.10", "2.7500|-0.0550|"),
        ("price * (1 + 0.19)", "2.9750|-0.0595|"),
        ("n * 0.1 * price", "0.500|0.005|"),
        ("price * (0.19 if ok else 0.07)", "0.4750|-0.0035|"),
        ("price * s.map({'FR': 0.2}, 0.19)", "0.4750|-0.0100|"),
        ("price * (1 + 19 / 100)", "2.9750|-0.0595|"),
        ("price * (1 - n / 100) + n / 8", "2.7000|-0.1755|"),
        ("price * (n / 3)", "1.6666666666666665|0.016666666666666666|"),
        ("price * (x / 100)", "0.0125|-0.001|"),
        ("s.str.split(',')[1] + '/' + s.str.split(',')[3] + '/' + s.str.split(',')[4]", "b/c/|//|//"),
        ("s.str.split(',', 1)[1] + '/' + s.str.split(',', 1)[2] + s.str.split(',', 2)[1]", "b,,c/b|/|/"),
        ("s.str.count(',') * 100 + s.str.count('.', regex=False) * 10 + s.str.count('.')", "306|2|0"),
        ("price * x", "1.25|-0.1|"),
        ("price / 3", "0.83333333|-0.01666667|"),
        ("price / (n + 1)", "0.83333333|!|"),
        ("price // 1 + price % 1", "2.50|-0.05|"),
        ("price ** 2", "6.2500|0.0025|"),
        ("round(price, 1)", "2.5|-0.1|"),
        ("round(price, 3)", "2.500|-0.050|"),
        ("round(price)", "3|0|"),
        ("round(price * 10, -1)", "30|0|"),
        ("floor(price) * 10 + ceil(price)", "23|-10|"),
        ("abs(price) - -price", "5.00|0.00|"),
        ("huge + 1", "!|4|"),
        ("huge * huge", "!|9|"),
        ("huge / huge", "1.000000|1.000000|"),
        ("huge == " + "9" * 38, "True|False|"),
        ("huge > price", "True|True|"),
        ("price in [2.5, 0.001, None]", "True|False|True"),
        ("price.fillna(0.125)", "2.500|-0.050|0.125"),
        ("coalesce(price, n, 0)", "2.50|-0.05|0.00"),
        ("price.clip(0, 2)", "2.00|0.00|"),
        ("max(price, huge)", "!|3.00|"),
        ("int(price * 2)", "5|!|"),
        ("(x * 0.1 * 3).astype('decimal(5,2)')", "0.15|0.60|"),
        ("price.astype('decimal(5,1)')", "2.5|!|"),
        ("day + days(n)", "2031-02-02|2032-02-28|"),
        ("months(1) + day", "2031-02-28|2032-03-29|"),
        ("day - years(1)", "2030-01-31|2031-02-28|"),
        ("day + 2 * months(n) + -weeks(1)", "2031-05-24|2031-12-22|"),
        ("day + (days(30) if ok else days(1))", "2031-03-02|2032-03-01|"),
        ("day + hours(1.5)", "2031-01-31 01:30:00|2032-02-29 01:30:00|"),
        ("day + years(n * 4000)", "!|!|"),
        ("day + days(9223372036854775807)", "!|!|"),
        ("(today() - day).dt.days", "42|-352|"),
        ("day > today() - days(42)", "False|True|"),
        ("now() + minutes(n)", "2031-03-14 23:32:00+00:00|2031-03-14 23:29:00+00:00|"),
        ("(local - east).dt.total_seconds() / 3600", "0.0|7155.5|"),
        ("local + days(1)", "2031-03-30 12:00:00+02:00|2031-10-27 02:30:00+01:00|"),
        ("local + hours(24)", "2031-03-30 13:00:00+02:00|2031-10-27 02:30:00+01:00|"),
        ("local + (days(1) + hours(1))", "2031-03-30 13:00:00+02:00|2031-10-27 03:30:00+01:00|"),
        ("local - (hours(1) - days(1)) * 2", "2031-03-31 10:00:00+02:00|2031-10-28 00:30:00+01:00|"),
        ("local + days(x + 1)", "2031-03-31 00:00:00+02:00|2031-10-29 02:30:00+01:00|"),
        ("local + coalesce(days(n), days(1))", "2031-03-31 12:00:00+02:00|2031-10-25 02:30:00+02:00|"),
        ("local + (hours(24) if ok else days(-1))", "2031-03-30 13:00:00+02:00|2031-10-25 02:30:00+02:00|"),
        ("local + max(days(n), days(1))", "2031-03-31 12:00:00+02:00|2031-10-27 02:30:00+01:00|"),
        ("n.astype('NUMERIC(10, 2)')", "2.00|-1.00|"),
        ("local + days(0)", "2031-03-29 12:00:00+01:00|2031-10-26 02:30:00+01:00|"),
        ("local - hours(9.5) + days(1)", "!|2031-10-26 18:00:00+01:00|"),
        ("local == east", "True|False|"),
        ("local in ['2031-03-29 12:00', '2031-10-26T01:30Z']", "True|True|"),
        ("local.dt.floor('hour')", "2031-03-29 12:00:00+01:00|2031-10-26 02:00:00+01:00|"),
        ("local.dt.floor('day')", "2031-03-29 00:00:00+01:00|2031-10-26 00:00:00+02:00|"),
        ("local.dt.strftime('%H%z %Z')", "12+0100 CET|02+0100 CET|"),
        ("local.dt.tz_convert('-03:30').dt.time", "07:30:00|22:00:00|"),
        ("east.dt.tz_convert('Asia/Kolkata').dt.floor('h')", "2031-03-29 16:00:00+05:30|2031-01-01 03:00:00+05:30|"),
        ("at.dt.tz_localize('Europe/Berlin')", "!|!|"),
        ("at.dt.tz_localize('Europe/Berlin', 'latest', 'shift_forward')",
         "2031-03-30 03:00:00+02:00|2031-10-26 02:30:05+01:00|"),
        ("local.dt.tz_localize(None) < at", "True|True|"),
        ("fine == '1970-01-01 00:00:00.000000001'", "True|False|"),
        ("fine < '9999-12-31'", "True|True|"),
        ("fine + months(1)", "1970-02-01 00:00:00.000000001|1970-01-31 23:59:59.999999999|"),
        ("fine.fillna('9999-12-31').dt.year", "1970|1969|!"),
        ("span > days(1)", "True|False|"),
        ("(abs(span) / 2 + span * 2).dt.total_seconds()", "324000.0|-2.25|"),
        ("span / hours(1) if ok else span.dt.days", "36.0|-1.0|"),
        ("span // days(n + 1)", "0|!|"),
        ("clock > '09:00' and clock.dt.minute == 59", "False|True|"),
        ("(clock - '08:00').dt.total_seconds()", "1800.0|57599.0|"),
        ("raw == 'ff'", "False|True|"),
        (f"id == '{ID.upper()}'", "True|False|"),
        ("s.map({'FR': 'France', None: '?'})", "|France|?"),
        ("s.map({'FR': 'France'}, s)", "é,b,,c|France|"),
        ("n.map({2: 'two', 2.5: 'never'}, 'other')", "two|other|other"),
        ("day.map({'2031-01-31': 1}, n)", "1|-1|"),
        ("coalesce(s.str[2], s, 'none')", "b|FR|none"),
        ("s.str.split(',')", '["é", "b", "", "c"]|["FR"]|'),
        ("s.str.split(',', 1)", '["é", "b,,c"]|["FR"]|'),
        ("s.str.split(',', n=1)[-1]", "b,,c|FR|"),
        ("s.str.split(',')[1:].str.join('-')", "b--c||"),
        ("s.str.split(',')[n - 1]", "b||"),
        ("'b' in s.str.split(',')", "True|False|"),
        ("s.str.count(',') * 10 + s.str.find('b')", "32|-1|-1"),
        ("len(s.str.normalize('NFD'))", "7|2|0"),
        ("len(ints)", "3|0|"),
        ("ints[-1]", "2||"),
        ("n in ints", "True|False|"),
        ("0.1 in prices", "True|False|"),
        ("pair['^a$']", "1||"),
        ("pair['l'][0]", "p||"),
        ("stock[s]", "|3|"),
        ("'a' in stock", "True|False|"),
        ("doc['a']", '{"b":[1.10,"x"]}|text|'),
        ("doc['a']['b'][0] + doc['a']['b'][-1]", "1.10x||"),
        ("doc['n']", "12345678901234567890123||"),
        ("doc['a']['b'][0] > 1", "True||"),
        ("doc['a']['b'][0] == price - 1.4", "True||"),
        ("doc['a']['b'][0] in [1.1, 2]", "True||"),
        ("doc['a']['b'][1] > 1", "!||"),
        ("doc['n'] > 1", "!||"),
        ("tags[1] != True", "!||"),
        ("tags[1].map({1: 'one'})", "one||"),
        ("tags[1] in tags", "True||"),
        ("'1.0' in tags", "False|False|"),
        ("len(doc['a']['b'])", "2||"),
        ("len(doc['a'])", "!|4|"),
        ("'a' in tags and 1 in tags and 2 not in tags", "True|False|"),
        ("len(doc['n'])", "23||"),
        ("doc['a'].astype('json')", '{"b":[1.10,"x"]}|"text"|'),
        ("len(str(tags))", "15|2|0"),
        ("id.str.startswith('0') and 'id-' + id != id", "True|False|False"),
        ("tags[3]", "||"),
        ("s['a']", "!|!|"),
        ("tags.str.contains('a') and tags != '[]'", "True|False|False"),
    ],
)  # fmt: skip
def test_value(text, expected):
    assert run(text) == expected


@pytest.mark.parametrize("key", ["k", "k" * 64, "é" * 64])
def test_digests(key):
    texts = [text.encode() for text in TABLE["s"][1][:2]]
    assert run(f"hmac_sha256(s, '{key}')") == "".join(
        f"{hmac.new(key.encode(), each, 'sha256').hexdigest()}|" for each in texts
    )
    assert run("md5(n)") == "".join(f"{hashlib.md5(each).hexdigest()}|" for each in (b"2", b"-1"))
    assert run("sha256(raw)") == "".join(f"{hashlib.sha256(each).hexdigest()}|" for each in (b"a", b"\xff"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("price * 0.00000000000000000001 * 0.00000000000000000001", "Round an operand"),
        ("months(1)", "no fixed length"),
        ("day + months(x)", "an int"),
        ("day + 30", "days(30)"),
        ("span > 3", "days(3)"),
        ("day < CURRENT_DATE", "today()"),
        ("local + max(days(n), hours(24))", "max(x + days(n), x + hours(24))"),
        ("day + day", "cannot work out"),
        ("at > now()", "tz_localize"),
        ("at.dt.tz_convert('UTC')", "tz_localize"),
        ("local.dt.tz_localize('UTC')", "tz_convert"),
        ("local.dt.tz_convert('Berlin')", "Europe/Berlin"),
        ("local > '2031-03-30 02:30'", "skip or repeat"),
        ("day.dt.floor('mnth')", "'month'"),
        ("clock.dt.strftime('%Y')", "%Y"),
        ("id == 'x'", "not a uuid"),
        ("ints == ints", "list of int"),
        ("doc < doc", "order"),
        ("doc['n'] * 2", "float(x)"),
        ("pair['b']", "no field 'b'"),
        ("s[0]", "x.str[0]"),
        ("s.map({'a': 1, 'a': 2})", "twice"),
        ("hmac_sha256(s, '')", "empty"),
        ("hmac_sha256(s, s)", "literal"),
        ("items.sku", "back-quotes"),
        ("hash(s)", "sha256(x)"),
        ("NVL(s, 'a')", "coalesce(a, b)"),
        ("upper(s)", "x.str.upper()"),
        ("COALESCE(s, s)", "coalesce()"),
        ("day.dt.year()", "Write x.dt.year."),
        ("s.str.substring(1)", "x.str[2:5]"),
        ("pd.to_datetime(s)", "astype('date')"),
        ("sqrtt(x)", "sqrt()"),
        ("geocode(s)", "`script` or `call`"),
        ("cot(x)", "`script` or `call`"),
    ],
)
def test_refused(text, said):
    with pytest.raises(JobError) as caught:
        run(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["hmac_sha256(s, 'hush'", "s = hmac_sha256(s, 'hush')", r"hmac_sha256(s, 'hush\x')", "hmac_sha256(s, 'hush') # a"],
)
def test_a_key_is_not_shown(text):
    with pytest.raises(JobError) as caught:
        run(text)
    assert "hush" not in str(caught.value)


def outcomes(texts):
    """Any exception but a refusal fails the test, and so does a result of another type than was planned."""
    for text in texts:
        with suppress(JobError):
            if not Expression(text, SCHEMA).prerequisites:
                yield run(text)


@pytest.mark.parametrize("x", [*TABLE, "None", "[1]", "months(1)"])
def test_every_type_works_or_is_refused(x):
    calls = [name for name in SIGNATURES if name.endswith("()") or name.startswith(".")]
    unary = [f"({x}){name}" if name[0] == "." else name.replace("()", f"({x})") for name in calls]
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} % {}", "{} < {}", "{} == {}", "{} in {}", "({})[{}]"]
    forms += ["coalesce({}, {})", "max({}, {})", "({}).map({{None: None}}, {})"]
    binary = [form.format(x, y) for form in forms for y in [*TABLE, "None", "2", "'a'", "days(1)"]]
    assert (
        list(outcomes([*unary, *binary, f"-{x}", f"({x}).dt.floor('hour')", f"({x}).dt.floor('week')"])) or x == "[1]"
    )


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Africa/Cairo"])
def test_summer_time_goes_on_after_the_tables_end(zone):
    years = [2031, *range(2098, 2106), 2400, 9998]
    starts = [datetime(year, 1, 1, 1, 15, tzinfo=UTC) for year in years]
    instants = [start + timedelta(hours=hours) for start in starts for hours in range(0, 366 * 24, 23)]
    local = [each.astimezone(ZoneInfo(zone)) for each in instants]
    values = {"t": pl.Series([*instants, N]).dt.convert_time_zone(zone)}

    def printed(text):
        expression = Expression(text, {"t": Column(in_zone(zone))})
        result, failures = expression.evaluate(values, len(instants) + 1)
        assert not failures and result[-1] is None
        return casts.to_text(result, expression.type).to_list()[:-1]

    assert printed("t") == list(map(str, local))
    layout = "%Y-%m-%d %a %H:%M %%z %z %Z"
    assert printed(f"t.dt.strftime('{layout}')") == [each.strftime(layout) for each in local]
    again = printed(f"t.dt.tz_localize(None).dt.tz_localize('{zone}', 'earliest')")
    assert again == [str(each.replace(fold=0)) for each in local]


def test_the_clocks_skip_an_hour_in_far_years_too():
    schema, values = {"t": Column(DATETIME)}, {"t": pl.Series([datetime(2150, 3, 29, 2, 30)])}
    expression = Expression("t.dt.tz_localize('Europe/Berlin', nonexistent='shift_forward')", schema)
    assert casts.to_text(expression.evaluate(values, 1)[0], expression.type)[0] == "2150-03-29 03:00:00+02:00"
