"""`sample`, `explode`, `flatten`, counts of rows and the run's time; and each simple step on every type."""

import json
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from brewery.coordinator.run.job import run_job
from brewery.errors import BreweryError, JobError
from brewery.manifest import load_job

CUTS = [{}, {"chunk_bytes": 40, "memory_bytes": 1}]
JSON_SOURCE = {"type": "json", "extract": {"table": "in.jsonl"}}
PARQUET_SOURCE = {"type": "parquet", "extract": {"table": "in.parquet"}}


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def from_json(job, records, steps, **keys):
    (job.path / "in.jsonl").write_text(lines(records))
    return job.write(None, steps, source=JSON_SOURCE, **keys)


@pytest.mark.parametrize("before", ["", "- sort: {by: k}\n", "- aggregate: {by: i, agg: {k: first}}\n"])
def test_a_sample_is_the_same_however_the_input_is_cut(job, before):
    data = "i,k\n" + "".join(f"r{row},k{row % 7}\n" for row in range(400))
    job.write(data, before + "- sample: {fraction: 0.25, seed: 3}")
    sample, other = (job.result(chunk_bytes=size) for size in (None, 500))
    assert sample == other and 70 < sample.count("\n") < 130


def test_a_sample_draws_equal_rows_independently(job):
    reports = [
        job.write("a\n" + "x\n" * 10_000, f"- sample: {{fraction: 0.1, seed: {seed}}}").run() for seed in (0, -1)
    ]
    assert all(900 < each.rows_written < 1100 and each.rows_written + each.rows_filtered == 10_000 for each in reports)
    assert reports[0].rows_written != reports[1].rows_written


@pytest.mark.parametrize(
    ("records", "steps", "expected"),
    [
        ('{"i":1,"v":[1,2]} / {"i":2,"v":[]} / {"i":3} / {"i":4,"v":5}',
         "[explode: {column: v}, calculate: {column: v, expr: v * 2}]",
         "i,v / 1,2 / 1,4 / 2, / 3, / 4,10"),
        ('{"v":[[1],[2,3]]}', "[explode: {column: v}, explode: {column: v}]", "v / 1 / 2 / 3"),
        ('{"v":[1]} / {"v":[1.10,123456789012345678901234567890]}', "[explode: {column: v}]",
         "v / 1 / 1.10 / 123456789012345678901234567890"),
        ('{"v":[1.10,12345678901234567890.125]}', "[explode: {column: v}, cast: {mapping: {v: decimal}}]",
         "v / 1.100 / 12345678901234567890.125"),
        ('{"v":[{"p":7}]} / {"v":[{"p":1.10}]} / {"v":[{"p":15e-4}]} / {"v":[{}]}',
         """[calculate: {column: v, expr: "v[0]['p']"}, cast: {mapping: {v: decimal}}, filter: {expr: v > 0}]""",
         "v / 7.0000 / 1.1000 / 0.0015"),
        ('{"v":[{}]} / {"v":[{"t":"2031-01-31T09:00:00+02:00"}]}',
         """[calculate: {column: v, expr: "v[0]['t']"}, cast: {mapping: {v: datetime}}, filter: {expr: v.notna()}]""",
         "v / 2031-01-31 09:00:00+02:00"),
        ('{"v":[{"t":"2031-01-31T09:00Z"}]} / {"v":[{"t":"2031-01-31 09:00:00.5-0100"}]}',
         """[calculate: {column: v, expr: "v[0]['t']"}, cast: {mapping: {v: {type: datetime, zone: Asia/Tokyo}}}]""",
         "v / 2031-01-31 18:00:00+09:00 / 2031-01-31 19:00:00.500000+09:00"),
        ('{"v":[{"t":"2031-01-31 09:00"}]}',
         """[calculate: {column: v, expr: "v[0]['t']"}, cast: {mapping: {v: datetime}}]""", "v / 2031-01-31 09:00:00"),
        ('{"v":[{"t":"2031-01-31T09:00:00Z"}]}', """[calculate: {column: v, expr: "v[0]['t'].astype('datetime')"}]""",
         "v / 2031-01-31 09:00:00+00:00"),
        ('{"v":[{"p":1.10}]}', """[calculate: {column: v, expr: "v[0]['p'].astype('decimal') * 2"}]""", "v / 2.20"),
        ('{"v":["31/01/2031"]}', "[explode: {column: v}, cast: {mapping: {v: date}}]", "v / 2031-01-31"),
        ('{"v":[{"a":{"b":1}}],"z":0} / {"v":[{"c":[1]}],"z":0} / {"v":[{"a":{"late":"x"}},7],"z":0}',
         "[explode: {column: v}, flatten: {}]",
         "v,v.a.b,v.a.late,v.c,z / ,1,,,0 / ,,,[1],0 / ,,x,,0 / 7,,,,0"),
        ('{"i":1,"o":{"p":{"r":true}}} / {"i":2,"o":{"p":{"r":false}}} / {"i":3}',
         """[filter: {expr: "o['p']['r'] == True"}, select: {columns: [i]}]""", "i / 1"),
        ('{"o":{"n":1,"p":{"q":{"r":true}}}}', "[flatten: {columns: o}]", "o.n,o.p.q.r / 1,True"),
        ('{"o":{"n":1,"p":{"q":"x"}}}',
         """[calculate: {columns: {n: "o['n'] + 1", q: "o['p']['q']"}}, select: {columns: [n, q]}]""", "n,q / 2,x"),
    ],
)  # fmt: skip
def test_json_is_taken_apart(job, records, steps, expected):
    assert {from_json(job, records, steps).result(**cut) for cut in CUTS} == {lines(expected)}


def test_numbers_within_json_are_not_joined_as_text(job):
    records = '{"v":[{"a":9,"b":10,"s":"A"}]}'
    with pytest.raises(BreweryError, match="used as a number"):
        from_json(job, records, """[calculate: {column: v, expr: "v[0]['a'] + v[0]['b']"}]""").run()
    for expr, expected in [("v[0]['s'] + v[0]['b']", "A10"), ("int(v[0]['a']) + int(v[0]['b'])", "19")]:
        assert from_json(job, records, f'[calculate: {{column: v, expr: "{expr}"}}]').result() == f"v\n{expected}\n"


def test_uncast_text_is_found_among_the_numbers_of_json(job):
    job.write(
        'k,ks\n9,"[9, 10]"\n1,"[9, 10]"\n', """[filter: {expr: "k in ks.astype('json')"}, select: {columns: k}]"""
    )
    assert job.result() == lines("k / 9")


def test_one_offset_among_local_times_in_json_is_the_bad_row(job):
    records = '{"v":[{"t":"2031-01-31 09:00"}]} / {"v":[{"t":"2031-01-31 09:00Z"}]}'
    with pytest.raises(BreweryError, match=r"line 2.*has a UTC offset"):
        from_json(job, records, """[calculate: {column: v, expr: "v[0]['t']"}, cast: {mapping: {v: datetime}}]""").run()


def test_an_absent_key_of_an_opened_object_shows_the_others(job):
    with pytest.raises(JobError, match="They include 'a', 'b'"):
        from_json(job, '{"o":{"a":1,"b":2}}', """[filter: {expr: "o['c'] > 0"}]""").run()


def test_text_within_a_struct_shows_its_scale(job):
    pl.DataFrame({"o": [{"p": "5"}, {"p": "-2.50"}]}).write_parquet(job.path / "in.parquet")
    job.write(None, "[flatten: {}, cast: {mapping: {o.p: decimal}}]", source=PARQUET_SOURCE)
    assert job.result() == lines("o.p / 5.00 / -2.50")


def test_many_sparse_keys_are_flattened_in_bounded_batches(job):
    data = "a\n" + "".join(f'"{{""k{row % 800}"":{row}}}"\n' for row in range(3000))
    job.write(data, "[flatten: {columns: a}, aggregate: {agg: {a.k0: sum, a.k799: count}}]")
    assert job.result() == lines("a.k0,a.k799 / 4800,3")


def test_lists_and_structs_are_taken_apart(job):
    items = [[{"sku": "a", "size": {"w": Decimal("1.50")}}, None], [], None]
    pl.DataFrame({"items": items, "id": [1, 2, 3]}).write_parquet(job.path / "in.parquet")
    job.write(None, "[explode: {column: items}, flatten: {}]", source=PARQUET_SOURCE)
    assert job.result() == lines("items.sku,items.size.w,id / a,1.50,1 / ,,1 / ,,2 / ,,3")


def test_a_long_list_is_exploded_in_bounded_batches(job):
    from_json(
        job,
        json.dumps({"pad": "x" * 2000, "v": list(range(6000))}),
        "[explode: {column: v}, filter: {expr: v % 3000 == 2999}, drop: {columns: pad}]",
    )
    assert job.result() == lines("v / 2999 / 5999")


@pytest.mark.parametrize(
    ("data", "steps", "expected"),
    [
        ("HTTPStatus,userIDs,Net (€),ÉtéMax,_id,q1Total,%", "[rename: {case: snake}]",
         "http_status,user_ids,net,été_max,_id,q1_total,%"),
        ("A b,C", "[rename: {case: lower, mapping: {C: Keep}}]", "a b,Keep"),
        ("a / x", "[calculate: {columns: {b: a + a, a: b + 'y', c: 1}}]", "a,b,c / xxy,xx,1"),
        ("a;t / 1.234,50;9:30", """[calculate: {columns: {a: "a.astype('decimal')", t: "t.astype('time')"}}]""",
         "a,t / 1234.50,09:30:00"),
        ("a / x / y", "[check: {min_rows: 2, max_rows: 2}, limit: {rows: 1}]", "a / x"),
        ("a;b / 1,5|2,5;x",
         """[calculate: {column: a, expr: "a.str.split('|')"}, explode: {column: a}, cast: {mapping: {a: float}}]""",
         "a,b / 1.5,x / 2.5,x"),
        ("a,b / 1.50,x / ,y", "[cast: {mapping: {a: decimal}}, fill_null: {value: 0.125}]", "a,b / 1.500,x / 0.125,y"),
        ("a / 1.50 / 2.25",
         "[cast: {mapping: {a: decimal}}, calculate: {columns: "
         "{share: 'round(a / a.sum(), 2)', rest: a.cumsum() - a.mean()}}]",
         "a,share,rest / 1.50,0.40,-0.37500000 / 2.25,0.60,1.87500000"),
    ],
)  # fmt: skip
def test_result(job, data, steps, expected):
    assert {job.write(lines(data), steps).result(**cut) for cut in CUTS} == {lines(expected)}


@pytest.mark.parametrize(
    ("data", "steps", "said"),
    [
        ("a b,A_B", "[rename: {case: snake}]", "two columns would be named 'a_b'"),
        ("a / x", "[calculate: {column: b, columns: {c: a}}]", "or else `columns`"),
        ("a / x", "[calculate: {columns: {b: a, c: d}}]", "for 'c'"),
        ("a", "[check: {min_rows: 1}]", "0 rows"),
        ("a / x / y", "[filter: {expr: a == 'z'}, sort: {by: a}, check: {min_rows: 1}]", "0 rows"),
        ("a / x / y", "[check: {max_rows: 0}, limit: {rows: 1}]", "2 rows"),
        ("a / [1] / plain", "[explode: {column: a}]", "line 3"),
        ('a / {} / "{""k"":1,""k"":2}"', "[flatten: {columns: a}]", "line 3"),
        ('a,a.k / "{""k"":1}",2', "[cast: {mapping: {a: json}}, flatten: {columns: a}]", "'a.k'"),
        ("a / 1", "[cast: {mapping: {a: int}}, explode: {column: a}]", "is int"),
        ("a / 1 / 1e20", "[cast: {mapping: {a: 'decimal(38,0)'}}, calculate: {column: a, expr: a * a}]", "line 3"),
        ("a / x", """[check: {expr: "hmac_sha256(a, 'hush') == ''"}]""", "hmac_sha256(***)"),
    ],
)
def test_error(job, data, steps, said):
    with pytest.raises(BreweryError) as caught:
        job.write(lines(data), steps).run()
    assert said in str(caught.value)


def test_a_source_without_pieces_has_too_few_rows(job):
    pl.DataFrame({"a": [1]}).clear().write_parquet(job.path / "in.parquet")
    with pytest.raises(BreweryError, match="0 rows"):
        job.write(None, "[check: {min_rows: 1}]", source=PARQUET_SOURCE).run()


def test_a_run_has_one_time(job, cluster):
    job.write("a\n" + "x\n" * 50, "[calculate: {columns: {a: now(), b: today(), c: now() == a}}, deduplicate: {}]")
    before, (_, row) = datetime.now(UTC), job.result(chunk_bytes=20).splitlines()
    assert before <= datetime.fromisoformat(row.split(",")[0]) <= datetime.now(UTC) and row.endswith("True")
    run_job(replace(load_job(job.path), run_time=datetime.fromisoformat("2031-01-01T01:00+02:00")), cluster)
    assert job.output.read_text() == lines("a,b,c / 2030-12-31 23:00:00+00:00,2031-01-01,True")


EVERY_TYPE = {
    "decimal": pl.Series([Decimal("1.50"), None]),
    "zoned": pl.Series([datetime(2031, 7, 1), None]).dt.replace_time_zone("Europe/Berlin"),
    "nanoseconds": pl.Series([1, None], dtype=pl.Datetime("ns")),
    "time": pl.Series([time(8), None]),
    "duration": pl.Series([timedelta(1), None]),
    "bytes": pl.Series([b"\xff", None]),
    "list": pl.Series([["a"], None]),
    "struct": pl.Series([{"a": 1}, None]),
}


@pytest.mark.parametrize("values", EVERY_TYPE.values(), ids=EVERY_TYPE)
def test_steps_take_every_type(job, values):
    pl.DataFrame({"k": ["x", "y"], "v": values}).write_parquet(job.path / "in.parquet")

    def result(steps):
        return pl.read_csv(job.write(None, steps, source=PARQUET_SOURCE).result().encode(), infer_schema=False).rows()

    (_, text), _ = rows = result([])
    assert result("[trim: {columns: v}]") == result("[clean: {}]") == rows
    assert result("[drop_nulls: {}, check: {not_null: v, unique: v, pattern: {v: '.+'}}]") == rows[:1]
    assert result([{"fill_null": {"value": text}}]) == [("x", text), ("y", text)]
    assert result("[unpivot: {id_vars: k}]") == [("x", "v", text), ("y", "v", None)]
    assert result("[transpose: {index_col: k}]") == [("v", text, None)]
    assert result("[calculate: {column: c, expr: '1'}, pivot: {index: k, column: c, values: v}]") == rows
    assert result("[calculate: {column: v, expr: v.shift(0)}]") == rows
    try:
        assert result([{"check": {"min": {"v": text}, "max": {"v": text}, "in": {"v": [text]}}}]) == rows
    except JobError as error:
        assert "column 'v'" in str(error) and (values.dtype.is_nested() or values.dtype == pl.Binary)
