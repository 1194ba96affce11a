"""Casts of text as people really write it: money, zones, counts since an epoch, and marks that cannot be seen."""

import csv
import sqlite3
from contextlib import closing

import pytest

from brewery.errors import BreweryError

BERLIN = {"type": "datetime", "zone": "Europe/Berlin"}
SKIPPED, REPEATED = "2031-03-30 02:30", "2031-10-26 02:30"
FILLER = 40_000


def cast(job, values, target, delimiter=",", beside="x"):
    rows = "".join(f'"{beside}"{delimiter}"{value}"\n' for value in values)
    job.write(f"k{delimiter}v\n{rows}", [{"cast": {"mapping": {"v": target, "k": "str"}}}, {"sort": {"by": "k"}}])
    return [row["v"] for row in csv.DictReader(job.result().splitlines())]


@pytest.mark.parametrize(
    ("target", "cases"),
    [
        ("decimal", {"1.5": "1.500", "2e-3": "0.002", "": "", "-7": "-7.000"}),
        ("Decimal(9, 2)", {"US$ 1,200.5": "1200.50", "(US$3)": "-3.00", "0": "0.00", "US$1,000": "1000.00"}),
        ("float", {"12.50 CHF": "12.5", "1'200.00- CHF": "-1200.0"}),
        ("decimal", {" $-   ": "0.00", " $1,200.50 ": "1200.50", "$ -": "0.00", " $(3.00)": "-3.00"}),
        ("int", {"-   €": "0"}),
        ("decimal", {"Fr. 12.-": "12.00", "Fr. 1'200.--": "1200.00", "Fr. -3.\u2013": "-3.00", "Fr. 4.50-": "-4.50"}),
        ("int", {"12,-": "12", "12:-": "12", "12,\u2014": "12", "(12,-)": "-12", "12-": "-12", "\u201312": "-12"}),
        ("float", {"2.5": "2.5", "1,250": "1250.0"}),
        ("float", {"£1,250": "1250.0", "£7": "7.0"}),
        ("integer", {"1,250": "1250", "12,000": "12000", "\u22127\xa0": "-7"}),
        ("decimal", {"Rs. 1,20,000.50": "120000.50"}),
        ("int", {"1\u2009234": "1234", "5 678": "5678"}),
        ({"type": "float", "null_values": [-999]}, {"-999": "", "-999.00": "", "5.5": "5.5"}),
        ({"type": "decimal", "null_values": [-99.9, "NA"]}, {"-99.90": "", "NA": "", "1.25": "1.25"}),
        ({"type": "int", "null_values": ["00", 7.5, 99]}, {"00": "", "0": "0", "7": "7", "8": "8", "99.0": ""}),
        ("bool", {"Y": "True", "f": "False"}),
        ("date", {"14. 3. 2031": "2031-03-14", "1. 2. 2031": "2031-02-01"}),
        ("date", {"2031. 03. 14.": "2031-03-14"}),
        ("datetime", {"\u200e3/\u200e14/\u200e2031 \u200f\u200e1:32\u202fp.m.": "2031-03-14 13:32:00"}),
        ("datetime", {"14.03.2031 09.30.05": "2031-03-14 09:30:05"}),
        ({"type": "datetime", "unit": "ns"}, {"2031-03-14 09:00:00.1234561": "2031-03-14 09:00:00.123456100"}),
        ({"type": "datetime", "format": "epoch_s"}, {"-1.5": "1969-12-31 23:59:58.500000+00:00"}),
        ({"type": "date", "format": "excel"}, {"45293": "2024-01-02"}),
        (BERLIN, {"2031-01-01 12:00": "2031-01-01 12:00:00+01:00", "2031-07-01 12:00": "2031-07-01 12:00:00+02:00"}),
        (BERLIN, {"2031-01-01 12:00-05:00": "2031-01-01 18:00:00+01:00"}),
        (BERLIN | {"utc": True}, {"2031-07-01 12:00": "2031-07-01 10:00:00+00:00"}),
        (BERLIN | {"nonexistent": "shift_forward"}, {SKIPPED: "2031-03-30 03:00:00+02:00"}),
        (BERLIN | {"nonexistent": "shift_backward"}, {SKIPPED: "2031-03-30 01:59:59.999999+01:00"}),
        (BERLIN | {"nonexistent": None, "ambiguous": "latest"}, {SKIPPED: "", REPEATED: "2031-10-26 02:30:00+01:00"}),
        (BERLIN | {"ambiguous": "earliest"}, {REPEATED: "2031-10-26 02:30:00+02:00"}),
        ("time", {"9:30 pm": "21:30:00"}),
        ("duration", {"26:30:00": "P1DT2H30M"}),
    ],
)
def test_reads(job, target, cases):
    assert cast(job, cases, target) == list(cases.values())


@pytest.mark.parametrize(
    "cases",
    [
        {"12,-": "12.00", "3,50": "3.50", "12,--": "12.00", "-7,\u2013": "-7.00", "\u20133,50": "-3.50"},
        {"1.200,- €": "1200.00", "€ 5,-": "5.00"},
        {"1 200:-": "1200.00", "3,50": "3.50"},
    ],
)
def test_a_dash_for_the_cents_is_no_minus(job, cases):
    assert cast(job, cases, "decimal", ";") == list(cases.values())
    with closing(sqlite3.connect(job.path / "out.db")) as database:
        database.execute("create table t (k text, v real)")
        job.command("copy", "in.csv", "out.db", "--table", "t", "--text", "--mode", "append")
        assert [v for (v,) in database.execute("select v from t")] == list(map(float, cases.values()))


@pytest.mark.parametrize(
    ("target", "values", "words"),
    [
        ("decimal(6,2)", ["1.505"], r"(?s)line 2.*after the point.*decimal\(7,3\)"),
        ("decimal(3,2)", ["15"], r"decimal\(4,2\)"),
        ("decimal(39,2)", ["1"], "1 to 38 digits"),
        ("decimal", ["1.5"] * FILLER + ["1.25"], r"decimal\(38,2\)"),
        ("decimal", ["$1", "€2"], "line 3.*currency"),
        ("float", ["1"] * FILLER + ["2 EUR"], "currency"),
        ("float", ["5 LBS"], "cannot cast"),
        ("float", ["22.5 %"], "percent"),
        ("duration", ["05:30"], "hours or minutes"),
        ("decimal", ["400.00 DR"], "debit or a credit"),
        ("decimal", ["£1,400.00Cr"], "debit or a credit"),
        ("decimal", ["Fr. -.50"], "may be no minus"),
        ("decimal", ["5 kr.", "12 kr.-"], "may be no minus"),
        ("decimal", ["12, -"], "cannot cast"),
        ("decimal", ["12\u2013"], "cannot cast"),
        ("decimal", ["1.5", "1.200,-"], "cannot cast"),
        ("float", ["1,250"], "connection.thousands"),
        ("float", ["KWD 1,250"], "connection.thousands"),
        ("decimal", ["1.000 €", "12 €"], "connection.thousands"),
        ("float", ["(12.5%)"], "percent"),
        ("int", ["2,000"], "connection.thousands"),
        ("datetime", ["1931245200"], "(?s)1970.*epoch_s"),
        ("date", ["45293"], "format: excel"),
        ("datetime", ["2031-01-14 9:00 AM EST"], "zone EST"),
        ("datetime", ["2031-01-14T09:00+01:00[Europe/Paris]"], "zone Europe/Paris"),
        ("datetime", ["14/03/2031 09:00:00.1234561"], "(?s)microsecond.*unit: ns"),
        ("date", [""] * 2 * FILLER + ["22/05/2031"], "first rows"),
        (BERLIN, [SKIPPED], "(?s)does not exist.*`nonexistent`"),
        (BERLIN | {"nonexistent": "missing"}, [SKIPPED, REPEATED], "(?s)line 3.*`ambiguous`"),
        (BERLIN | {"zone": "berlin"}, [], "Europe/Berlin"),
        ("uuid", ["12"], "32 hexadecimal"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refuses(job, target, values, words):
    with pytest.raises(BreweryError, match=words):
        cast(job, values, target)


def test_money_with_decimal_commas(job):
    assert cast(job, ["1.200,00- €", "55,1\xa0€", "1.000 €"], "decimal", ";") == ["-1200.00", "55.10", "1000.00"]


@pytest.mark.parametrize(("beside", "values"), [("3,50", ["1.125"]), ("x", ["1.000", "88"])])
def test_a_point_in_a_tab_file_is_the_decimal_mark_unless_the_file_casts_doubt_on_it(job, beside, values):
    assert cast(job, ["1.250", "2.000"], "float", "\t") == ["1.25", "2.0"]
    with pytest.raises(BreweryError, match="thousands"):
        cast(job, values, "float", "\t", beside)


def test_each_file_of_a_glob_has_its_own_marks(job):
    (job.path / "a.txt").write_text("k;v\na;1,5\nb;1.200,25\nc;2.125\n")
    (job.path / "b.txt").write_text("k,v\nd,2.125\n")
    job.write(None, "- cast: {mapping: {v: float}}", source={"extract": {"table": "*.txt"}})
    assert job.result() == "k,v\na,1.5\nb,1200.25\nc,2125.0\nd,2.125\n"


def test_a_key_without_values_is_read_in_the_zone_of_the_other_side(job):
    steps = [{"cast": {"mapping": {"t": BERLIN}}}, {"union": {"right": "other"}}]
    job.write("t\n2031-07-01\n", steps, other="t,k\n,a\n")
    assert job.result() == "t,k\n2031-07-01 00:00:00+02:00,\n,a\n"


def test_headings_are_printed_as_in_a_column(job):
    steps = "- cast: {mapping: {t: duration}}\n- pivot: {index: k, column: t, values: t}"
    assert job.write("k,t\na,1:00:00\n", steps).result() == "k,PT1H\na,PT1H\n"


def test_numbers_become_decimals_and_times(job):
    steps = [
        {"cast": {"mapping": {"a": "float", "b": "int", "c": "int"}}},
        {"cast": {"mapping": {"a": "decimal", "b": "decimal", "c": {"type": "datetime", "format": "epoch_ms"}}}},
    ]
    job.write("a,b,c\n59.849999999999994,1,0\n2,,\n", steps)
    assert job.result(chunk_bytes=5) == "a,b,c\n59.85,1,1970-01-01 00:00:00+00:00\n2.00,,\n"


@pytest.mark.parametrize("type", ["int", "float", "decimal"])
def test_a_marker_is_found_among_typed_numbers(job, type):
    casts = [type, {"type": "str", "null_values": [-999, "NA"]}]
    job.write("k,v\na,-999\nb,\nc,5\n", [{"cast": {"mapping": {"v": each}}} for each in casts])
    assert job.result().removesuffix("\n").removesuffix(".0") == "k,v\na,\nb,\nc,5"
