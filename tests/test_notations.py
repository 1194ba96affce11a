import subprocess
import sys

import polars as pl
import pytest

from brewery import native
from brewery.errors import JobError
from brewery.native import Notation
from brewery.schema import Sample
from brewery.schema.casts import to_text
from brewery.schema.notations import NO_DECIMAL_MARK, settle_notation
from brewery.schema.refusals import refusal


def settle(values, kind, format=None, thousands=None):
    return settle_notation("v", Sample(lambda: values, None, thousands), kind, format)


def cast(values, settled):
    """The values as they would be written out, with None for each bad one."""
    parsed = pl.Series(native.parse_strings(values, settled.notation.native()).values)
    return [text or None for text in to_text(parsed, settled.type)]


@pytest.mark.parametrize(
    ("sample", "later", "expected"),
    [
        (["1,25", "NA"], ["1,250", "1.250"], ["1.25", None, "1.25", None]),
        (["12.5", "1.250"], ["1,250"], ["12.5", "1.25", None]),
        (["0,250"], [], ["0.25"]),
        (["1234.567"], [], ["1234.567"]),
        ([" -1,5e3 "], [], ["-1500.0"]),
        (["1.234,5", "1.250"], [], ["1234.5", "1250.0"]),
        (["1,234.5", "12,34,567"], [], ["1234.5", "1234567.0"]),
        (["1.234.567", "1.250"], ["2,5"], ["1234567.0", "1250.0", "2.5"]),
        (["1\u202f234,5"], [], ["1234.5"]),
        (["1'234.50"], [], ["1234.5"]),
        (["1,5", "2,5", "3,5", "4.5"], [], ["1.5", "2.5", "3.5", None]),
        (["7"], ["1e3", "1.250", "1,250"], ["7.0", "1000.0", None, None]),
        ([], ["1.250"], [None]),
    ],
)
def test_the_sample_settles_the_marks(sample, later, expected):
    assert cast(sample + later, settle(sample, "float")) == expected


def test_a_declared_thousands_mark_leaves_one_reading():
    assert cast(["1,250", "1 000"], settle(["1,250"], "float", thousands=" ")) == ["1.25", "1000.0"]


@pytest.mark.parametrize("kind", ["int", "float"])
@pytest.mark.parametrize("sample", [["1,250", "7"], ["1.000"], ["1,5", "1.5"]])
def test_unclear_marks_are_refused(sample, kind):
    with pytest.raises(JobError, match=r"connection\.decimal"):
        settle(sample, kind)


@pytest.mark.parametrize(("kind", "format"), [("bool", None), ("date", "%d/%m/%Y")])
def test_the_sample_is_not_read_without_need(kind, format):
    settled = settle_notation("v", Sample(pytest.fail, ",", "."), kind, format)
    assert (settled.type.kind, settled.note) == (kind, None)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-15", "2024/3/15", "2024.03.15", "20240315", "15/03/2024", "3/15/2024", "15.3.2024", "03-15-2024"),
        *("3/15/24", "15-Mar-24", "15 March 2024", "15MAR2024", "Mar 15, 2024", "Friday, March 15, 2024"),
    ],
)
@pytest.mark.parametrize("kind", ["date", "datetime"])
def test_date_spellings(text, kind):
    sample = ["n/a", text, " ", "soon", "99/99/9999"]
    expected = "2024-03-15" if kind == "date" else "2024-03-15 00:00:00"
    assert cast(sample, settle(sample, kind)) == [None, expected, None, None, None]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (["13/02/2024 9:05", "01/02/2024"], ["2024-02-13 09:05:00", "2024-02-01 00:00:00"]),
        (["2/13/2024 1:05:09 PM"], ["2024-02-13 13:05:09"]),
        (["5/2/24", "15/2/24"], ["2024-02-05 00:00:00", "2024-02-15 00:00:00"]),
        (["15.02.99"], ["1999-02-15 00:00:00"]),
        (["20240213090500"], ["2024-02-13 09:05:00"]),
        (["20240213T090500Z"], ["2024-02-13 09:05:00+00:00"]),
        (["1701011212121", "240115"], [None, None]),
        (["Tue Feb 13 09:05:00 2024"], ["2024-02-13 09:05:00"]),
        (["Tue, 13 Feb 2024 09:05:00 -0330"], ["2024-02-13 09:05:00-03:30"]),
        (["Tue, 13 Feb 2024 09:05:00 GMT"], ["2024-02-13 09:05:00+00:00"]),
        (["13/Feb/2024:09:05:00 +0100"], ["2024-02-13 09:05:00+01:00"]),
        (["2024-02-13T09:05+02", "2024-02-30T09:05+05"], ["2024-02-13 09:05:00+02:00", None]),
        (["2024-02-13T09:05+02:00", "2024-02-13T09:05Z"], ["2024-02-13 07:05:00+00:00", "2024-02-13 09:05:00+00:00"]),
        (["2024-02-13 09:05", "2024-02-13 09:05Z"], ["2024-02-13 09:05:00", None]),
    ],
)
def test_datetimes(sample, expected):
    assert cast(sample, settle(sample, "datetime")) == expected


def test_no_sample_means_iso():
    assert settle_notation("v", None, "date").notation == Notation("date")


@pytest.mark.parametrize(
    ("sample", "spellings"),
    [
        (["01/02/2024", "junk"], ["%d/%m/%Y", "%m/%d/%Y"]),
        (["01.01.2024 10:00"], ["%d.%m.%Y", "%m.%d.%Y"]),
        (["13-01-2024", "14-01-2024", "01-13-2024"], ["%d-%m-%Y", "%m-%d-%Y"]),
        (["24/03/15"], ["%d/%m/%y", "%y/%m/%d"]),
        (["24/03/15", "45/03/15"], ["%d/%m/%y", "%y/%m/%d"]),
        (["3/15/55"], ["century", "%m/%d/%y"]),
        (["15-Mar-55 10:30"], ["century", "%d-%b-%y"]),
    ],
)
def test_unclear_dates_are_refused(sample, spellings):
    with pytest.raises(JobError, match="`format`") as caught:
        settle(sample, "date")
    assert [spelling for spelling in spellings if spelling not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        ("%d/%m/%Y", "01/02/2024 10:30", "2024-02-01 10:30:00"),
        ("%-m/%-d/%y %I.%M %p", "1/2/55 1.30 pm", "2055-01-02 13:30:00"),
        ("%F %T%z", "2024-01-02 10:30:00-05:00", "2024-01-02 10:30:00-05:00"),
        ("%Y-%m", "2024-02", "2024-02-01 00:00:00"),
    ],
)
def test_formats(format, text, expected):
    assert cast([text], settle([text], "datetime", format)) == [expected]


@pytest.mark.parametrize(
    ("kind", "format", "words"),
    [
        ("date", "%Y-%j", "unknown directive '%j'"),
        ("date", "%Y%", "unknown directive '%'"),
        ("date", "dd/mm/yyyy", "no year"),
        ("date", "%Y-%M-%d", "no month"),
        ("datetime", "%F %H:%m", "month twice"),
        ("datetime", "%F %I:%M", "no %p"),
        ("int", "%Y", "only for dates"),
    ],
)
def test_bad_formats(kind, format, words):
    with pytest.raises(JobError, match=words):
        settle([], kind, format)


@pytest.mark.parametrize(
    ("value", "notation", "reason", "hint"),
    [
        ("1,250", Notation("float"), "its ',' could be a decimal or a thousands mark", "connection.thousands"),
        ("5 kg", Notation("int"), "it has 'kg' beside the number", "extract"),
        ("1.5K", Notation("float"), "it has 'K' beside the number", "extract"),
        ("<0.5", Notation("float"), "it has '<' beside the number", "extract"),
        ("N/A", Notation("date"), "cannot cast 'N/A' to date", "null_values"),
        ("abc", Notation("int"), "cannot cast 'abc' to int", None),
        ("x" * 999, Notation("float"), "x…'", None),
        ("maybe", Notation("bool"), "'maybe'", "true"),
        ("2.6", Notation("int"), "not a whole number", "float"),
        ("2,6", Notation("int", ","), "not a whole number", "float"),
        ("9223372036854775808", Notation("int"), "overflow", "float"),
        ("-" + "9" * 5000, Notation("int"), "overflow", "float"),
        ("1e999", Notation("float"), "overflow", None),
        ("12,5", Notation("float"), "'12,5'", "connection.decimal"),
        ("1,250", Notation("int"), "'1,250'", "connection.thousands"),
        ("12.5", Notation("float", NO_DECIMAL_MARK), "no decimal mark", "connection.decimal"),
        ("2024-02-30", Notation("date"), "%Y-%m-%d", "`format`"),
        ("2024-02-13 10:00", Notation("date"), "time of day", "datetime"),
        ("2024-02-13 10:00Z", Notation("datetime"), "has a UTC offset", "%z"),
        ("2024-02-13 10:00", Notation("datetime", offset_min=0), "has no UTC offset", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(value, notation, reason, hint):
    assert native.parse_strings([value], notation.native()).bad is not None
    found_reason, found_hint = refusal(value, notation)
    assert reason in found_reason
    assert hint in found_hint if hint else found_hint is None


def test_detection_loads_no_heavy_library():
    code = "import sys, brewery.schema.notations, brewery.connectors.csv.layout"
    code += "; print({'polars', 'pydantic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
