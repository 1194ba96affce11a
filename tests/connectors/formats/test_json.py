import gzip
import json
import pickle
import random

import duckdb
import pandas as pd
import polars as pl
import pytest

from brewery import native
from brewery.connectors.json import documents
from brewery.connectors.json.pieces import JsonRows, KeyColumn
from brewery.connectors.json.reader import JsonLinesReader
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.report import Settings
from brewery.coordinator.run.stages import Stages
from brewery.errors import DataError, JobError
from brewery.native._codec import Holds, JsonLines
from brewery.ops.work import Work
from brewery.piece import File
from brewery.schema import INT
from brewery.schema.json_values import Json, type_for
from brewery.storage.local.store import LOCAL

BIG = "123456789012345678901234567890"


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ("1 null -0", pl.Int64, [1, None, 0]),
        ("9223372036854775807 -9223372036854775808", pl.Int64, [2**63 - 1, -(2**63)]),
        ("1 2.5 1e3 NaN -Infinity", pl.Float64, [1, 2.5, 1000, None, float("-inf")]),
        ("9007199254740992 0.5", pl.Float64, [2**53, 0.5]),
        ("9007199254740993 0.50", pl.String, ["9007199254740993", "0.50"]),
        (f"1 9223372036854775808 {BIG}", pl.String, ["1", "9223372036854775808", BIG]),
        ("123456789012.123456 2.5", pl.String, ["123456789012.123456", "2.5"]),
        ("99999999999999.99", pl.String, ["99999999999999.99"]),
        ("1.2345e-323", pl.String, ["1.2345e-323"]),
        ("0.30000000000000004 1.500000000000000000000 5e-324", pl.Float64, [0.1 + 0.2, 1.5, 5e-324]),
        ("1.5 1e999", pl.String, ["1.5", "1e999"]),
        ("true false null", pl.Boolean, [True, False, None]),
        ('5 "007" true [1,\t2]', pl.String, ["5", "007", "true", "[1,2]"]),
        (r'"" null "\u00e9\ud83c\udf7a\n\"\\\/\u0000"', pl.String, ["", None, 'é🍺\n"\\/\0']),
        ("null null", pl.String, [None, None]),
        ("{} {}", pl.String, ["{}", "{}"]),
    ],
)
def test_a_column_takes_a_type_that_changes_no_value(convert, values, dtype, expected):
    job = convert("in.jsonl", "".join(f'{{"v":{value}}}\n' for value in values.split(" ")), to="out.parquet")
    job.run(chunk_bytes=1)
    column = pl.read_parquet(job.output)["v"]
    assert (column.dtype, column.to_list()) == (dtype, expected)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.jsonl", '{"s":{"x":1,"d":{"e": [1]}},"k":2}', 'k,s.x,s.d\n2,1,"{""e"":[1]}"\n'),
        ("a.jsonl", '{"s":{"x":1}}\n{"s":7}\n{"s":null}\n{"s":{}}', 's,s.x\n,1\n7,\n"",\n"",\n'),
        ("a.jsonl", '{"a.b":1,"a":{"b":2}}', "a.b,a.b\n1,2\n"),
        ("a.jsonl", '{"a":1,"b":2}\n{"b":3,"\\u0061":4}', "a,b\n1,2\n4,3\n"),
        ("a.ndjson", '\ufeff{"a":1}\r\n \r\n\ufeff{ "a" : 2 }', "a\n1\n2\n"),
        ("a.json", '\ufeff[\r\n {\n "a": [1,\n "x y"]\n },\n {"b": 2}\n]\n', 'a,b\n"[1,""x y""]",\n,2\n'),
        ("a.json", '{\n"a": 1\n}', "a\n1\n"),
        ("a.json", '{"a":1}\n{"a":2}\n', "a\n1\n2\n"),
        ("a.jsonl.gz", gzip.compress(b'{"a":1}\n{"b":2}\n', mtime=0), "a,b\n1,\n,2\n"),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [1, 9, None])
def test_shapes(convert, name, data, expected, chunk_bytes):
    assert convert(name, data).text(chunk_bytes=chunk_bytes) == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"x":1', "cut short"),
        (b'{"x":"a', "cut short"),
        (b'{"x":01}', "not valid at '1}'"),
        (b'{"x":1,}', "not valid at '}'"),
        (b"{'x':1}", "not valid"),
        (b'{"x":1}{"x":2}', "text follows"),
        (b'{"x":1,"x":2}', "key twice"),
        (b'{"x":"\xe9"}', "0xE9"),
        (b'{"x":"\\ud800"}', "no character"),
        (b'{"x":"a\tb"}', "control character"),
        (b'[{"x":1}]', "connection.lines"),
        pytest.param(b'{"x":' + b"[" * 100_000, "nested more than", id="deep"),
    ],
)
def test_a_malformed_line_is_a_bad_row(convert, line, reason):
    data = b'{"a":1}\n\n' + line + b'\n{"a":2}\n'
    error = convert("in.jsonl", data).error(chunk_bytes=3)
    assert error.startswith("in.jsonl, line 3: ") and reason in error
    job = convert("in.jsonl", data, rejects=True)
    assert job.text() == "a\n1\n2\n"
    assert job.rejects() == [("in.jsonl", 3, line.decode(errors="backslashreplace"))]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", '[{"a":1},\n{"a":2}\n{"a":3}]', "a.json, line 3: the JSON is not valid"),
        ("a.json", '[{"a":1},\n{"a":2}', "a.json, line 2: the JSON is cut short"),
        ("a.json", '[{"a":1}, 5]', "a.json, record 2: a record must be a JSON object"),
        ("a.json", "[]", "no columns"),
        ("a.jsonl", "[1,2]\n[3]\n", "record 2: the array has 1 items"),
        ("a.jsonl", "[1,2]\n\n[3,\n4]\n", "a.jsonl, line 3: the JSON is not valid"),
        ("a.jsonl", "\na,b\n", "a.jsonl, line 2: a record must be a JSON object"),
        ("a.jsonl", '{"a":1}'.encode("utf-16"), "`connection.encoding` to utf-16"),
        ("a.jsonl", '{"\\u001ex":1}', "control character"),
        pytest.param("a.jsonl", json.dumps(dict.fromkeys(range(50_001))), "50,000 different keys", id="wide"),
    ],
)
def test_refusals(convert, name, data, message):
    assert message in convert(name, data).error()


ROWS = '[{"a":1},\n{"a":2}]'


@pytest.mark.parametrize(
    ("data", "records", "expected", "note"),
    [
        (f'{{"kind":"x","data":{ROWS},"city":"Ulm"}}', None, "a\n1\n2\n", "under 'data'; what lies beside"),
        (f'{{"r":{{"beers":{ROWS},"totalCount":2}},"has_more":false}}', None, "a\n1\n2\n", "'r.beers'"),
        ('{"id":1,"tags":["x"],"data":[]}', None, 'id,tags,data\n1,"[""x""]",[]\n', None),
        ('{"data":[{"a":1}]}\n{"data":[]}', None, 'data\n"[{""a"":1}]"\n[]\n', None),
        ('[{"data":[{"a":1}]}]', None, 'data\n"[{""a"":1}]"\n', None),
        ('{"id":7,"items":[{"a":1}]}', ".", 'id,items\n7,"[{""a"":1}]"\n', None),
        (f'{{"x":[{{"b":1}}],"d.e":{{"items":{ROWS}}},"items":[{{}}]}}', "d.e.items", "a\n1\n2\n", None),
        (f'[{{"d":{ROWS}}},{{"d":null}}] {{"d":{{"a":3}}}}', "d", "a\n1\n2\n3\n", None),
    ],
)
def test_wrapped_records(convert, data, records, expected, note):
    job = convert("a.json", data, extract={"records": records})
    notes = job.run().notes
    assert job.output.read_text() == expected
    assert note in notes[0] if note else not notes


@pytest.mark.parametrize(
    ("data", "records", "message"),
    [
        (f'{{"order":7,"items":{ROWS}}}', None, "`extract.records` to 'items' for those, or to '.'"),
        (f'{{"data":{ROWS},"included":{ROWS}}}', None, "under 'data', 'included'"),
        ('{"d":[{"a":1}]}\n{"error":"slow down"}', "d", "line 2: the object that ends here has no 'd'"),
        ('{"d":[{"a":1},5]}', "d", "record 2: a record must be a JSON object"),
    ],
)
def test_records_that_are_in_doubt(convert, data, records, message):
    assert message in convert("a.json", data, extract={"records": records}).error()


@pytest.mark.parametrize("index", [None, [7, 3, 1001]])
@pytest.mark.parametrize("orient", [None, "index", "split"])
def test_what_pandas_writes(convert, orient, index):
    frame = pd.DataFrame({"n": [1, 2, 3], "beer": ["Kölsch", None, 'a "b"']}, index)
    rows = ["n,beer", "1,Kölsch", "2,", '3,"a ""b"""']
    expected = [f"{key},{row}" for key, row in zip(["index", *index], rows, strict=True)] if index else rows
    assert convert("a.json", frame.to_json(orient=orient)).text().splitlines() == expected


ARRAYS = '{"a":[1,2],"b":[0.1234567890123456789012,[true]]}'
PLACES = '{"home":{"x":1,"y":2},"work":{"x":3,"y":4}}'


@pytest.mark.parametrize(
    ("data", "keys", "expected"),
    [
        (ARRAYS, {"orient": "columns"}, "a,b\n1,0.1234567890123456789012\n2,[true]\n"),
        (json.dumps({name: list(range(12_000)) for name in "ab"}), {}, None),
        ('{"stats":{"200":5,"404":1}}', {}, "stats.200,stats.404\n5,1\n"),
        ('{"ok":{"200":5},"failed":{"404":1}}', {}, "ok.200,failed.404\n5,1\n"),
        ('{"a":[1,2],"b":[3]}', {}, 'a,b\n"[1,2]",[3]\n'),
        ('{"a":{"x":1},"b":{"y":2}}', {}, "a.x,b.y\n1,2\n"),
        ('{"2030":{"0":1},"2031":{"0":2}}', {}, "2030,2031\n1,2\n"),
        ('{"5":{"index":"x"}}', {}, "index_,index\n5,x\n"),
        ('{"columns":[0,1],"data":[[1,2]]}', {}, "0,1\n1,2\n"),
        ('{"schema":{"fields":[{"name":"a"}]},"data":[{"a":1}]}', {}, "a\n1\n"),
        ('[["beer","kegs"],\n ["a,]\\"", 1.5], ["b", null]]', {}, 'beer,kegs\n"a,]""",1.5\nb,\n'),
        ('[["NAME","POP"],["Ely","20"]]', {}, "NAME,POP\nEly,20\n"),
        ('[["a",1,[2,3]],["b",4,[]]]', {}, 'column_1,column_2,column_3\na,1,"[2,3]"\nb,4,[]\n'),
        ('[["a","b"],["c","d"]]', {"orient": "values"}, "column_1,column_2\na,b\nc,d\n"),
        ('{"values":[["a",2031],["c",4]]}', {"records": "values", "orient": "header"}, "a,2031\nc,4\n"),
        (PLACES, {"orient": "index"}, "index,x,y\nhome,1,2\nwork,3,4\n"),
        (PLACES, {"orient": "columns"}, "index,home,work\nx,1,3\ny,2,4\n"),
        (PLACES, {"records": "."}, "home.x,home.y,work.x,work.y\n1,2,3,4\n"),
        (json.dumps({name: {str(at): at for at in range(12_000)} for name in "ab"}), {}, None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_table_within_one_object(convert, data, keys, expected):
    expected = expected or "a,b\n" + "".join(f"{at},{at}\n" for at in range(12_000))
    assert convert("a.json", data, extract=keys).text() == expected


@pytest.mark.parametrize(
    ("data", "orient", "message"),
    [
        (PLACES, None, "`extract.orient` to index if 'home' is a row"),
        (ARRAYS, None, "one record, or a table whose columns are arrays"),
        ('[["name","town"],["Ann","Ely"]]', None, "may be a header or a row"),
        ('[[{"a":1}],[{"a":2}]]', None, "arrays of objects"),
        ('{"columns":[{"name":"a"}],"rows":[[1],[2]]}', None, "`extract.records` to 'rows'"),
        ('{"range":"A1:A2","values":[["a"],["1"]]}', None, "`extract.records` to 'values'"),
        ("[[1,2],[3]]", None, "record 2: the array has 1 items"),
        ('[[1,2],{"a":3}]', None, "record 2: the records are read as arrays"),
        (PLACES, "split", "not a table in the orient 'split'"),
        (ROWS, "columns", "not one object"),
        ('{"columns":["a"],"data":[[1,2]]}', None, "not a table"),
        ('{"a":{"0":1,"0":2}}', None, "a key twice"),
        ('{"a":{"0":"\\ud800"}}', None, "a.json"),
        (b'{"a":{"0":"\xff"}}', None, "a.json"),
    ],
)
def test_tables_that_are_in_doubt(convert, data, orient, message):
    assert message in convert("a.json", data, extract={"orient": orient}).error()


def test_all_pages_of_a_glob_are_unwrapped_alike(convert, job):
    (job.path / "1.json").write_text('{"page":1,"beers":[]}')
    (job.path / "2.json").write_text(f'{{"page":2,"beers":{ROWS}}}')
    assert convert("*.json").text() == "a\n1\n2\n"
    (job.path / "3.json").write_text('{"error":"slow down"}')
    assert "3.json, line 1" in convert("*.json").error()


def test_a_document_may_be_cut_anywhere():
    text = '\ufeff{"n":12345,"x":[true,{"y":"é"}],"d":{"r":[ {"a":\n-1.5e3} ,{"é":"\\ud83c\\udf7a"},70]},"z":null}'
    data = text.encode()
    for at in range(len(data)):
        lines = b"".join(map(bytes, documents.as_lines([data[:at], data[at:]], "a", "d.r")))
        assert lines.decode() == '{"a":-1.5e3}\n{"é":"\\ud83c\\udf7a"}\n70\n'
        with pytest.raises(DataError):
            list(documents.as_lines([data[: max(at, 4)]], "a", "d.r"))


def test_values_are_taken_apart():
    texts = ['[{"a": 1, "b": [0.10]}, null, {"b": "x", "b": 2}]', None, "[ ]", "7", "[1", '[ {"a":2.5} ]']
    column = Json(pl.Series(texts))
    items, counts = column.items()
    assert column.bad.arg_true().to_list() == [4] and counts.to_list() == [3, None, 0, None, None, 1]
    found = {key: each.read(type_for(each.kinds())).to_list() for key, each in items.members().items()}
    assert found == {"a": [1, None, None, 2.5], "b": ["[0.10]", None, "x", None]}
    assert items.with_key_twice().arg_true().to_list() == [2]
    assert items.member("c").read(INT).to_list() == [None] * 4


def test_encodings(convert):
    assert convert("a.jsonl", '{"a":"é"}'.encode("utf-16"), encoding="utf-16").text() == "a\né\n"
    assert "a.jsonl, line 2" in convert("a.jsonl", b'{}\n{"a":"\x81"}', encoding="cp1252").error()


def test_a_late_key_is_kept_and_has_a_sample(convert):
    data = '{"k":"some text to fill the first pieces"}\n' * 110_000 + '{"n":"10","d":"31/01/2031"}\n{"n":"9"}\n'
    assert "cast" in convert("in.jsonl", data, "- sort: {by: n}").error()
    steps = "[cast: {mapping: {d: date}}, filter: {expr: n == '10'}]"
    assert convert("in.jsonl", None, steps).text() == "k,n,d\n,10,2031-01-31\n"


def test_files_of_a_glob_share_columns_and_keep_their_lines(convert, job):
    for name, data in {"1": '{"a":1}', "2": "", "3": '{"b":"x"}\nbad\n{"b":"4"}\n'}.items():
        (job.path / f"{name}.jsonl").write_text(data)
    job = convert("*.jsonl", None, "- cast: {mapping: {b: int}}", rejects=True)
    assert job.text() == "a,b\n1,\n,4\n"
    assert [row[:2] for row in job.rejects()] == [("3.jsonl", 1), ("3.jsonl", 2)]


def test_a_large_task_has_several_batches_and_keeps_their_lines(convert):
    line = json.dumps({"n": "1", "pad": "x" * 5000}) + "\n"
    job = convert("in.jsonl", line * 2000 + '{"n":"x"}', "- cast: {mapping: {n: int}}")
    assert "in.jsonl, line 2001, column 'n'" in job.error(chunk_bytes=8 << 20)


def test_sorting_across_partitions(convert):
    numbers = random.Random(1).sample(range(3000), 3000)
    job = convert("in.jsonl", "".join(f'{{"n":{n}}}\n' for n in numbers), "- sort: {by: n}")
    assert job.text(chunk_bytes=4000).split() == ["n", *map(str, range(3000))]


def test_another_source_can_spool_its_records(tmp_path, cluster):
    def infer_schema(data, **keys):
        (path := tmp_path / "spool").write_bytes(data)
        reader = JsonLinesReader([("orders", File(LOCAL, str(path), len(data), None))], "document", **keys)
        reader.infer_schema(Stages(cluster, Settings(), Ledger(), None, lambda _: None).scan)
        return list(reader.schema)

    assert infer_schema(b'{"a":1}\n') == ["a"]
    assert infer_schema(b"", fallback=["_id"]) == ["_id"]
    with pytest.raises(DataError, match="orders, document 1"):
        infer_schema(b"5\n")


def test_the_scanner_agrees_with_the_standard_library():
    rng = random.Random(0)
    sound = json.dumps({"a": [1.5e-7, {"b": None}, "é\n"], "cd": {"e": True, "fgh": -20}, "ijkl": "x"})
    for _ in range(5000):
        at = rng.randrange(len(sound))
        line = sound[:at] + rng.choice(['"', "", *"\\{}[],:0-.e \tu"]) + sound[at + rng.randrange(3) :]
        try:
            is_sound = isinstance(json.loads(line), dict)
        except ValueError:
            is_sound = False
        assert JsonLines(native.padded([line.encode()]), keeps_values=False).height == is_sound, line


# Writing.

TYPED = 'i,f,b,d,t,"s ""*"""\n1,2,true,2031-01-02,2031-01-02 03:04:05+02:00,"é\n"""\n"",,,,,\n'
CASTS = "- cast: {mapping: {i: int, f: float, b: bool, d: date, t: datetime}}"
FIRST = {"i": 1, "f": 2.0, "b": True, "d": "2031-01-02", "t": "2031-01-02T03:04:05+02:00", 's "*"': 'é\n"'}


@pytest.mark.parametrize("to", ["out.jsonl", "out.json", "out.jsonl.gz", "out.json.gz"])
def test_writing_and_appending(convert, to):
    def written():
        data = gzip.decompress(job.output.read_bytes()) if to.endswith(".gz") else job.output.read_bytes()
        return list(map(json.loads, data.splitlines())) if "jsonl" in to else json.loads(data)

    job = convert("in.csv", TYPED, CASTS + "\n- filter: {expr: i > 5}", to=to, mode="append")
    job.run()
    assert written() == []
    job = convert("in.csv", TYPED, CASTS, to=to, mode="append")
    for count in (1, 2):
        job.run(chunk_bytes=count * 1000 - 999)
        assert written() == [FIRST, dict.fromkeys(FIRST)] * count


@pytest.mark.parametrize(
    "data",
    [
        '{"ok": false, "error": "rate limited"}',
        '{"error": {"code": 403, "message": "no"}}',
        '{"errors": [{"message": "no"}], "data": null}',
    ],
)
def test_a_report_of_an_error_is_no_table(convert, data):
    with pytest.raises(DataError, match="only a report of an error"):
        convert("in.json", data).text()


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ('{"id": 7, "error": "late"}', "id,error\n7,late\n"),
        ('{"error": 0.5}', "error\n0.5\n"),
        ('[{"error": "late"}]', "error\nlate\n"),
        ('{"errors": [], "data": [{"n": 1}]}', "n\n1\n"),
    ],
)
def test_data_may_have_a_key_named_error(convert, data, expected):
    assert convert("in.json", data).text() == expected


def test_arrays_and_long_numbers_pass_from_json_to_json(convert):
    data = f'{{"a":[1,{{"b":"é"}}],"n":{BIG},"s":"[1]","*":""}}\n{{"a":null,"n":1,"s":null,"*":"x"}}\n'
    assert convert("in.jsonl", data, to="out.jsonl").text() == data
    filled = convert("in.jsonl", data, "- fill_null: {columns: {a: '[none'}}", to="out.jsonl").text()
    assert json.loads(filled.splitlines()[1])["a"] == "[none"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("calculate: {column: b, expr: 'coalesce(a, a)'}", [[1, 2], None]),
        ("calculate: {column: b, expr: a if k < 2 else None}", [[1, 2], None]),
        ("calculate: {column: b, expr: \"coalesce(a, '[3,4]')\"}", [[1, 2], [3, 4]]),
        ("calculate: {column: b, expr: \"coalesce(a, 'n/a')\"}", [[1, 2], "n/a"]),
        ("calculate: {column: b, expr: a.shift()}", [None, [1, 2]]),
        ("calculate: {column: b, expr: str(a)}", ["[1,2]", None]),
        ("calculate: {column: b, expr: 'a.str[1:2]'}", ["1", None]),
        ("calculate: {column: b, expr: 'coalesce(a, str(k))'}", ["[1,2]", "2"]),
        ("aggregate: {agg: {b: {func: list, col: a}}}", [[[1, 2]]]),
    ],
)
def test_an_array_stays_one_unless_a_step_treats_it_as_text(convert, step, expected):
    written = convert("in.jsonl", '{"k":1,"a":[1,2]}\n{"k":2}\n', f"- {step}", to="out.jsonl").text()
    assert [json.loads(line)["b"] for line in written.splitlines()] == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("19.99::float", "19.99"),
        ("2.5::decimal(4,2)", '"2.50"'),
        ("18446744073709551615::ubigint", "18446744073709551615"),
        ("'01:02:03.5'::time", '"01:02:03.500"'),
        ("interval 3 days", '"P3D"'),
        ("'2031-01-02 03:04:05.000000006'::timestamp_ns", '"2031-01-02T03:04:05.000000006"'),
        ("'\\xff'::blob", '"ff"'),
        ("'0123e567-e89b-12d3-a456-426614174000'::uuid", '"0123e567-e89b-12d3-a456-426614174000"'),
        ("""'"x"'::json""", '"x"'),
        ("""('{"a":' || chr(10) || ' [1.10, "NaN"]}')::json""", '{"a":[1.10,"NaN"]}'),
        ("[{'n': 1, 's': 'a, b'}, null]", '[{"n":1,"s":"a, b"},null]'),
        ("{'b': ['\\xff'::blob], 'j': '[1]'::json, 'd': date '2031-01-02'}", '{"b":["ff"],"j":[1],"d":"2031-01-02"}'),
        ("map([1], ['a'])", '{"1":"a"}'),
    ],
)
def test_every_type_is_written(convert, value, expected):
    job = convert("in.parquet", to="out.jsonl")
    duckdb.execute(f"COPY (SELECT {value} AS v UNION ALL SELECT null) TO '{job.path}/in.parquet'")
    assert job.text() == f'{{"v":{expected}}}\n{{"v":null}}\n'


def test_json_goes_under_the_name_of_a_csv_file_only_on_purpose(job):
    destination = {"type": "json", "load": {"table": "out.csv"}}
    with pytest.raises(JobError, match="stands for CSV"):
        job.write("a\nx\n", [], destination=destination).run()
    job.write("a\nx\n", [], destination=destination | {"connection": {"lines": True}}).run()
    assert (job.path / "out.csv").read_text() == '{"a":"x"}\n'


def test_appending_mends_a_missing_line_break(convert):
    job = convert("in.csv", "a\nx\n", to="out.jsonl", mode="append")
    job.output.write_text('{"a":"w"}')
    assert job.text() == '{"a":"w"}\n{"a":"x"}\n'


@pytest.mark.parametrize(
    ("data", "to", "old", "message"),
    [
        ("a\ninf\n", "out.jsonl", "", "column 'a', step write: JSON has no infinity"),
        ("a,b,b\n1,2,3\n", "out.jsonl", "", "two columns are named 'b'"),
        ("a\n1\n", "out.jsonl", '[{"a":1}]', "not JSON Lines"),
        ("a\n1\n", "out.jsonl", '{"a":1}\n{"a"', "cut short"),
        ("a\n1\n", "out.json", '{"a":1}', "not a JSON array"),
        ("a\n1\n", "out.json", '[{"a":[1]', "cut short"),
    ],
)
def test_a_refused_write_changes_nothing(convert, data, to, old, message):
    job = convert("in.csv", data, "- cast: {mapping: {a: float}}", to=to, mode="append")
    job.output.write_text(old)
    assert message in job.error()
    assert job.output.read_text() == old


@pytest.mark.parametrize("to", ["out.csv", "out.jsonl", "out.parquet"])
@pytest.mark.parametrize("steps", [[], [{"sort": {"by": ["id"]}}]])
def test_keys_that_a_batch_lacks_are_missing(convert, to, steps):
    values = [7, 0.5, True, "x", ""]
    records = [{"id": id, f"k{id % 50}": values[id % 5]} for id in range(200)]
    job = convert("in.jsonl", "".join(json.dumps(record) + "\n" for record in records), steps, to=to)
    read = (lambda: pl.read_parquet(job.output).to_dicts()) if to == "out.parquet" else job.output.read_bytes
    job.run()
    in_one_batch = read()
    job.run(chunk_bytes=300)
    assert read() == in_one_batch


def test_a_sparse_batch_builds_only_the_columns_that_it_has():
    lines = "".join(f'{{"k{n}": 1}}\n' for n in range(100))
    picks = {f"k{n}": KeyColumn((f"k{n}",), int(Holds.short_int), INT) for n in range(5000)}
    (batch,) = JsonRows(parts=[lines.encode()], pickled_columns=pickle.dumps(picks)).batches(Work())
    assert bytes(batch.to_csv(native.Style())).splitlines()[1] == b",1" + b"," * 4998
    assert sum(column.is_built for column in batch.columns.values()) == 100


@pytest.mark.parametrize(
    ("data", "orient", "expected"),
    [
        ('[1,"a"]\n\n[2,["b"]]', None, 'column_1,column_2\n1,a\n2,"[""b""]"\n'),
        ('\ufeff["beer","kegs"]\r\n["Owl",2]\r\n', None, "beer,kegs\nOwl,2\n"),
        ('["a","b"]\n["c","d"]\n', "header", "a,b\nc,d\n"),
    ],
)
def test_lines_of_arrays(convert, data, orient, expected):
    assert convert("a.jsonl", data, extract={"orient": orient}).text() == expected


def test_a_part_of_json_is_cast_as_it_is_written(convert):
    steps = [
        {"calculate": {"columns": {"fee": "x['fee']", "x": "x['kg']"}}},
        {"cast": {"mapping": {"fee": "decimal(10,2)", "x": "float"}}},
    ]
    text = 'id;x\n1,5;"{""fee"": ""$1,000.25"", ""kg"": 1.250}"\n'
    assert convert("in.csv", text, steps).text() == 'id,x,fee\n"1,5",1.25,1000.25\n'
