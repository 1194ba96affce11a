"""Uncast numbers and dates are not ordered or added as text, wherever in the input they first appear."""

import json
from random import Random

import polars as pl
import pytest

from brewery.errors import BreweryError, DataError, JobError
from brewery.ops.rows.guards import Form

PADDING = "x" * 3000
"""A hundred rows of it fill the sample."""
ORDERING = [
    "- sort: {by: v}",
    "- aggregate: {agg: {v: max}}",
    "- window: {order_by: v, columns: {n: {func: rank}}}",
    "- window: {columns: {n: {func: min, col: v}}}",
    "- pivot: {index: p, column: w, values: v, aggfunc: min}",
    "- filter: {expr: v < w}",
    "- filter: {expr: v == v.max()}",
    "- calculate: {column: n, expr: 'max(v, w)'}",
    "- calculate: {column: n, expr: \"v.str.strip() > w.fillna('')\"}",
    "- check: {expr: v <= w}",
]
MISORDERED = [
    (["9998", "9999"], ["10000"]),
    ([""], ["9", "10"]),
    (["N/A"], ["9", "10"]),
    (["pending"], ["9", "10"]),
    (["1"], ["-2"]),
    (["7"], ["1.5"]),
    ([""], ["$9", "$10"]),
    (["2024-01-31"], ["31/01/2020"]),
    ([""], ["15 Mar 2024", "1 Apr 2024"]),
    (["2024/01/31"], ["2024/2/1"]),
    *(([""], [amount]) for amount in ("900 kr", "1 200 kr", "(12.00)", "5.00-", "EUR 5", "R$ 5", "12:-", "4.00 DR")),
    *(([""], [date]) for date in ("Jan 2024", "01/2024", "Jan-24", "2024 JAN", "Q1 2024", "14. 3. 2031")),
    ([""], ["\u22125"]),
    ([""], ["1:00 PM"]),
    (["900"], ["1 200"]),
    (["9"], ["<0.5"]),
    ([""], ["5 kg", "10 kg"]),
    *((["900"], [count]) for count in ("1.5K", "12k", "$1.2M", "5+", "10 or more", "~20", "10+ years", "7.1 g/dL")),
    ([""], ["5 years", "12 years"]),
    (["2 weeks"], ["3 days"]),
    ([""], ["1.234.567.890"]),
    (["absent"], ["9", "10", "refused"]),
    *(([""], [day]) for day in ("5-Mar", "Mar 5", "05 March")),
    ([""], ["P10DT2H"]),
    ([""], ["12. März 2031"]),
    (["10:15"], ["9:30"]),
    (["2024-10"], ["2024-9"]),
    (["2024-10-27T02:30:00+02:00"], ["2024-10-27T02:10:00+01:00"]),
]
ORDERABLE = [
    ["ale", "pils", "1984", "300"],
    ["01067", "99998", "N/A"],
    ["1010", "10115", "75001", "SW1A 1AA"],
    ["01234", "01234-5678"],
    ["114 55", "211 19"],
    ["2024-01-31", "2023-12-01 08:00:00", "2023-12-01 08:00:00.5"],
    ["2024-01-31T08:00:00Z", "2023-12-01T08:00:00Z"],
    ["A9", "A10"],
    ["09:30", "23:15:01", "10:00"],
    ["2024-01", "2023-12", "2023-12-05"],
    ["110 001", "560 034", "400001"],
    ["12B", "7A", "3m"],
    ["Market 2024", "Mario-64"],
    ["1012 AB", "9711 LM"],
    ["30 days", "90 days", "60 days"],
    ["4K", "8K"],
    ["1 Low", "2 High"],
    ["03 March", "11 November"],
    ["10.0.0.9", "192.168.100.200", "172.16.0.1"],
]


def table(early, late=()):
    rows = [f"{value},{value},{PADDING}" for value in early * 100] + [f"{value},{value},x" for value in late]
    return "\n".join(["v,w,p", *rows, ""])


@pytest.mark.parametrize(
    ("steps", "values"), [(ORDERING[0], each) for each in MISORDERED] + [(each, MISORDERED[0]) for each in ORDERING[1:]]
)
def test_misordered_values_past_the_sample_stop_the_run(job, steps, values):
    job.write(table(*values), steps, rejects={"table": "rejects.csv"})
    messages = set()
    for chunk_bytes in (None, 20_000):
        with pytest.raises(
            DataError, match=r"(?s)line [12]0[23],.*is text, but is used as a.*cast it to str"
        ) as raised:
            job.run(chunk_bytes=chunk_bytes)
        messages.add(str(raised.value))
    assert len(messages) == 1
    assert not job.output.exists()
    job.write(None, "- cast: {mapping: {v: str, w: str}}\n" + steps).run()


@pytest.mark.parametrize("values", ORDERABLE)
def test_words_codes_and_iso_dates_need_no_cast(job, values):
    output = job.write(table(values[:1], values * 100), "- aggregate: {agg: {v: max}}").result(chunk_bytes=50_000)
    assert output == f"v\n{max(values)}\n"


def test_only_the_rows_that_reach_the_step_count(job):
    data = "kind,v\n" + "name,ale\nname,pils\n" * 9 + "size,9\nsize,10\n"
    job.write(data, "- sort: {by: v}").run()
    with pytest.raises(DataError, match="line 21"):
        job.write(data, "- filter: {expr: kind == 'size'}\n- sort: {by: v}").run()


@pytest.mark.parametrize(
    ("values", "expr", "kind"),
    [
        (["31/01/2020"], "v >= '2024-01-01'", "date"),
        (["20240315"], "v >= '2024-06-01'", "int"),
        (["2024/03/15"], "v >= '2024-06-01'", "date"),
        (["2024-03-15"], "v >= '01/06/2024'", "date"),
        (["2024-03-15T08:00"], "v >= '2024-03-15 12:00'", "datetime"),
        (["1000"], "v > '999'", "int"),
        (["10", "9.5"], "v + w != ''", "float"),
        (["10:30"], "v > '9:00'", "time"),
        (["99:30", "100:00"], "v > w", "duration"),
        (["Jan 2024"], "v > w", "{type: date, format: '%b %Y'}"),
        (["01/2024"], "v > w", "{type: date, format: '%m/%Y'}"),
        (["10:30"], "v > '09:00'", None),
        (["9:30"], "'2024-03-15 ' + v != ''", None),
        (["2024-03-15"], "v >= '2024-03'", None),
        (["2024-03-15"], "v >= '2024'", None),
        (["2024-03-15 08:00"], "v.between('2024-01-01', '2024-12-31')", None),
        (["2031"], "v > '1999'", None),
        (["10", "9"], "str(v) > '5'", None),
        (["10", "9"], "v + '-' + w != ''", None),
        (["10", "9"], "v + w.str.zfill(2) != ''", None),
        (["10", "9"], "v < 'a'", None),
    ],
)
def test_what_the_sample_shows_is_refused_before_the_run(job, values, expr, kind):
    job.write(table(values), f"- filter: {{expr: {json.dumps(expr)}}}")
    if kind is None:
        assert job.run().rows_written
    else:
        with pytest.raises(JobError, match=rf"mapping: {{[vw]: {kind}}}"):
            job.run()


@pytest.mark.parametrize("expr", ["v + w", "v.str.strip() + w.fillna('0')"])
def test_numbers_past_the_sample_are_not_joined(job, expr):
    steps = [{"calculate": {"column": "sum", "expr": expr}}]
    with pytest.raises(BreweryError, match="used as a number"):
        job.write(table([""], ["2"]), steps).run()
    assert job.write(table(["ale", "pils"], ["2"]), steps).result().endswith(",22\n")


def test_python_and_polars_agree_on_every_form():
    random = Random(1)
    parts = [
        "0",
        "7",
        "12",
        "2024",
        "-",
        "/",
        ".",
        ",",
        ":",
        " ",
        "T",
        "Z",
        "+",
        "Mar",
        "30",
        "pm",
        "kr",
        "(",
        ")",
        "n/a",
        "$",
        "%",
        "e",
        "é",
        "\n",
    ]
    values = ["".join(random.choices(parts, k=random.randrange(7))) for _ in range(5000)]
    values += [value for each in ORDERABLE for value in each] + [late for _, each in MISORDERED for late in each]
    texts, forms = pl.Series(values), list(map(Form.of, values))
    for form in set(forms):
        pattern, unless = form.patterns
        found = texts.str.contains(pattern) & ~texts.str.contains(unless or r"\b\B")
        assert found.to_list() == [each == form for each in forms], form
