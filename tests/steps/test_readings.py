"""Number marks and date layouts stay with the origin of the text, and no value changes unasked."""

import json

import pytest

from brewery.errors import BreweryError

CUTS = [{}, {"chunk_bytes": 5, "memory_bytes": 1}]
GERMAN = {"connection": {"delimiter": ";", "decimal": ",", "thousands": "."}}
FLOAT, DATE = "- cast: {mapping: {v: float}}\n", "- cast: {mapping: {v: date}}\n"
UNION, SORT = "- union: {right: other}\n", "- sort: {by: k}\n"
PAST_THE_SAMPLE = 30_000


def rows(values, separator=","):
    return values and f"k{separator}v\n" + "".join(f"r{at}{separator}{value}\n" for at, value in enumerate(values))


def column(output):
    return [line.split(",", 1)[1] for line in output.splitlines()[1:]]


def calculate(expr):
    return f"- calculate: {{column: v, expr: {json.dumps(expr)}}}\n"


def script(code):
    return f"- script: {{mode: row, inputs: [v], outputs: {{v: str}}, code: {json.dumps(code)}}}\n"


# The German source's values, those of a plain one, the steps, and the values or the words of the error.
MARKS = [
    (["1.250"], None, "- cast: {mapping: {v: str}}\n" + FLOAT, ["1250.0"]),
    (["1.250"], None, "- trim: {}\n- rename: {mapping: {v: w}}\n- rename: {mapping: {w: v}}\n" + FLOAT, ["1250.0"]),
    (["1.250", ""], None, "- fill_null: {columns: {v: 1.125}}\n" + FLOAT, ["1250.0", "1.125"]),
    (["1.250", ""], None, "- fill_null: {columns: {v: 1.125}}\n", ["1.250", '"1,125"']),
    (["2,5", ""], None, "- fill_null: {columns: {v: '1.000'}}\n" + FLOAT, "'1.000' could be 1.0 or 1000.0"),
    (["1.250", "2,5"], ["1.250"], UNION + FLOAT, ["1250.0", "2.5", "1.25"]),
    (["1.250"], ["2.500"], UNION + "- trim: {}\n- deduplicate: {}\n" + FLOAT, ["1250.0", "2.5"]),
    (["1.234,5"], ["2.5"], UNION + SORT + FLOAT, ["1234.5", "2.5"]),
    (["1.234,5"], ["1.250"], UNION + SORT + FLOAT, "other.csv, line 2"),
    (["1.250"], ["7"], UNION + "- window: {order_by: k, columns: {v: {func: lag, col: v}}}\n" + FLOAT, "could be"),
    (["1.250", "3"], ["1.250"], "- merge: {right: other, key: k}\n" + FLOAT, ["3.0", "1.25"]),
    (["1,250", "2,5"], None, calculate("v.str.replace(',', '.')") + FLOAT, ["1.25", "2.5"]),
    (["1.234,5"], None, calculate("v.str.replace('.', '').str.replace(',', '.')") + FLOAT, ["1234.5"]),
    (["1.250 kg"], None, calculate("v.str.replace(' kg', '')") + FLOAT, ["1250.0"]),
    (["1,250"], None, calculate("v.str.replace('[,;]', '.', regex=True)") + FLOAT, "could be"),
    (["2,5", ""], None, calculate("v.fillna('0.5')") + FLOAT, ["2.5", "0.5"]),
    (["2,5", ""], None, calculate("v.fillna('1.125')") + FLOAT, "could be"),
    (["1"], None, calculate("v + '.250'") + FLOAT, "could be"),
    ([" 1.250", "x"], None, calculate("float(v.str.strip()) if v != 'x' else 0"), ["1250.0", "0.0"]),
    (["x"], None, calculate("float(v)"), "cannot be converted to float"),
    (["1.250"], ["1.250"], UNION + calculate("float(v)"), ["1250.0", "1.25"]),
    (["2,5"], None, script("v = v.strip()") + FLOAT, ["2.5"]),
    (["2,5"], None, script("v = v.replace(',', '.')") + FLOAT, ["2.5"]),
    (["1.250"], None, script("v = v.strip()") + FLOAT, "could be 1.25 or 1250.0"),
]


@pytest.mark.parametrize(("main", "other", "steps", "expected"), MARKS)
def test_marks(job, main, other, steps, expected):
    job.write(rows(main, ";"), steps, other=rows(other), source=GERMAN)
    for settings in CUTS:
        if isinstance(expected, str):
            with pytest.raises(BreweryError, match=expected):
                job.run(**settings)
        else:
            assert column(job.result(**settings)) == expected


@pytest.mark.parametrize("marks", [{}, {"decimal": ","}])
@pytest.mark.parametrize(
    ("main", "other", "steps", "expected"),
    [
        (["2,5", "1.000"], ["3.5"], UNION + SORT, "'1.000' could be 1.0 or 1000.0"),
        (["2,5"], ["3.5", '"1,000"'], UNION + SORT, "'1,000' could be 1.0 or 1000.0"),
        (["2,5", "1.000", ""], None, calculate("v.fillna('0.5')"), "'1.000' could be 1.0 or 1000.0"),
        (["2,5", "2,125", ""], None, calculate("v.fillna('0.5')"), ["2.5", "2.125", "0.5"]),
        (["2,5"], ["3.25"], UNION + SORT, ["2.5", "3.25"]),
    ],
)
def test_grouped_digits_never_pass_for_a_fraction_of_another_origin(job, marks, main, other, steps, expected):
    job.write(rows(main, ";"), steps + FLOAT, other=rows(other), source={"connection": {"delimiter": ";", **marks}})
    if isinstance(expected, str):
        with pytest.raises(BreweryError, match=expected):
            job.run()
    else:
        assert column(job.result()) == expected


@pytest.mark.parametrize(
    ("main", "other", "steps", "expected"),
    [
        (["25/01/2024", "03/04/2024"], ["01/28/2024", "03/04/2024"], UNION, ["01-25", "04-03", "01-28", "03-04"]),
        (["25/01/2024"], ["2024-03-04"], UNION + SORT, ["01-25", "03-04"]),
        (["25/01/2024", ""], None, "- fill_null: {columns: {v: 2024-03-04}}\n", ["01-25", "03-04"]),
        (["25/01/2024", "03/04/2024"], None, "- cast: {mapping: {v: str}}\n", ["01-25", "04-03"]),
    ],
)
def test_layouts(job, main, other, steps, expected):
    job.write(rows(main), steps + DATE, other=rows(other))
    assert column(job.result()) == [f"2024-{day}" for day in expected]


def test_one_file_does_not_settle_the_dates_of_another(job):
    with pytest.raises(BreweryError, match="order of day and month is unclear"):
        job.write(rows(["25/01/2024"]), UNION + DATE, other=rows(["03/04/2024"])).run()


@pytest.mark.parametrize("repeats", [3, PAST_THE_SAMPLE])
@pytest.mark.parametrize(
    ("usual", "rival", "unclear", "steps", "key"),
    [
        (["25/01/2024", "26/01/2024", "27/01/2024"], "01/28/2024", "03/04/2024", DATE, "`format`"),
        (["1,5"], "2.5", "1,250", FLOAT, "connection.decimal"),
    ],
)
def test_a_rival_notation_stops_a_run_with_rejects_if_it_leaves_a_value_unclear(
    job, repeats, usual, rival, unclear, steps, key
):
    rejects = {"table": "rejects.csv"}
    assert job.write(rows([*usual * repeats, rival], ";"), steps, rejects=rejects).run().rows_rejected == 1
    job.write(rows([unclear, *usual * repeats, rival], ";"), steps, rejects=rejects)
    for chunk_bytes in (None, 20 * repeats):
        with pytest.raises(BreweryError, match=f"(?s)line {len(usual) * repeats + 3},.*two ways.*{key}"):
            job.run(chunk_bytes=chunk_bytes)


def test_a_late_year_of_two_digits_may_be_unclear_too(job):
    with pytest.raises(BreweryError, match="the century of '3/15/55' is unclear"):
        job.write(rows(["3/15/24"] * PAST_THE_SAMPLE + ["3/15/55"]), DATE).run()


@pytest.mark.parametrize(
    ("text", "utc"),
    [("9999-12-31 23:59:59-05:00", "10000-01-01T04:59:59"), ("0001-01-01 00:00:00+05:00", "0000-12-31T19:00:00")],
)
def test_a_time_beyond_the_usual_years_survives_an_exchange(job, text, utc):
    steps = "- cast: {mapping: {v: {type: datetime, utc: true}}}\n- sort: {by: v}"
    job.write(rows([text]), steps, destination={"type": "json", "load": {"table": "out.jsonl"}}).run()
    assert json.loads((job.path / "out.jsonl").read_text())["v"] == f"{utc}+00:00"


@pytest.mark.parametrize(
    "steps",
    [
        "- unpivot: {id_vars: k}",
        "- transpose: {index_col: k}",
        "- fill_null: {columns: {n: 0.5}}",
        "- union: {right: other}",
        "- join: {right: other, key: x}",
    ],
)
def test_a_long_int_is_not_rounded_to_share_a_column_with_floats(job, steps):
    steps = "- cast: {mapping: {n: int, x: float}}\n" + steps
    job.write(f"k,n,x\na,{2**53 + 1},0.5\n", steps, other=f"x\n{2**53 + 1}\n")
    with pytest.raises(BreweryError, match=f"line 2.*'{2**53 + 1}' cannot be cast to float without loss"):
        job.run()
    job.write(f"k,n,x\na,{2**60},0.5\n", steps, other=f"x\n{2**60}\n").run()


def run_json(job, main, steps, other=""):
    (job.path / "in.jsonl").write_text(main)
    (job.path / "other.jsonl").write_text(other)
    steps = steps.replace("OTHER", "{type: json, extract: {table: other.jsonl}}")
    source, load = {"type": "json", "extract": {"table": "in.jsonl"}}, {"table": "out.jsonl", "mode": "replace"}
    job.write(None, steps, source=source, destination={"type": "json", "load": load}).run()
    return (job.path / "out.jsonl").read_text().splitlines()


@pytest.mark.parametrize(
    ("main", "steps", "other", "expected"),
    [
        ('{"a":[1]}', "- union: {right: OTHER}", '{"a":[2]}', ['{"a":[1]}', '{"a":[2]}']),
        ('{"a":[1]}', "- union: {right: OTHER}", '{"a":null}', ['{"a":[1]}', '{"a":null}']),
        ('{"k":1,"a":[1]}', "- merge: {right: OTHER, key: k}", '{"k":1,"a":[2]}', ['{"k":1,"a":[2]}']),
        ('{"a":[1e999]}', "- select: {columns: a}", "", ['{"a":[1e999]}']),
        ('{"a":[1]}', "- cast: {mapping: {a: str}}", "", ['{"a":"[1]"}']),
        ('{"k":9007199254740992.0}', "- join: {right: OTHER, key: k}", '{"k":9007199254740993}', []),
        (
            '{"k":1,"h":"","v":100}\n{"k":1,"h":null,"v":7}',
            "- pivot: {index: k, column: h, values: v, aggfunc: sum}",
            "",
            ['{"k":1,"column_1":107}'],
        ),
    ],
)
def test_json_values(job, main, steps, other, expected):
    assert run_json(job, main, steps, other) == expected


@pytest.mark.parametrize("by", [[], ["k"]])
def test_std_of_long_ints(job, by):
    data = "k,v\n" + "".join(f"a,{17 * 10**17 + step}\n" for step in (1, 2, 3)) + "a,\nb,\n"
    steps = [{"cast": {"mapping": {"v": "int"}}}, {"aggregate": {"by": by, "agg": {"v": "std"}}}]
    assert job.write(data, steps).result() == ("k,v\na,1.0\nb,\n" if by else "v\n1.0\n")


def test_a_function_that_gave_floats_at_first_does_not_get_a_long_int_rounded(job):
    (job.path / "late.py").write_text("def give(row):\n    return {'n': 2**53 + 1 if row.k == 'r200' else 0.5}\n")
    job.write(rows(["1"] * 201), "- call: {function: 'late:give', over: row}")
    with pytest.raises(BreweryError, match=r"line 202.*without loss"):
        job.run()
    job.write(None, "- call: {function: 'late:give', over: row, returns: {n: float}}").run()


@pytest.mark.parametrize(
    "step",
    [
        "- script: {mode: row, inputs: [v], outputs: {v: float}, code: 'v = 1.125 if v == \"7\" else v'}",
        '- script: {inputs: [v], outputs: {v: float}, code: \'v = v.astype("object").mask(v == "7", 1.125)\'}',
        "- call: {function: 'own:same', returns: {v: float}}",
    ],
)
def test_text_that_code_returns_as_a_number_is_refused_if_its_point_may_group_thousands(job, step):
    (job.path / "own.py").write_text("def same(batch):\n    return batch\n")
    with pytest.raises(BreweryError, match=r"line 3.*1\.000 or 1000"):
        job.write(rows(["7", "1.000"], ";"), step, source=GERMAN).run()
    assert column(job.write(rows(["7", "1.5"], ";"), step, source=GERMAN).result())[1] == "1.5"
    assert column(job.write(rows(["7", "1.000"]), step).result())[1] == "1.0"
