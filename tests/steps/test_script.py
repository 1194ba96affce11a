"""The script step, on real brewers."""

import csv
from unittest.mock import Mock

import polars as pl
import pytest

from brewery.errors import DataError, JobError, OutsideError
from brewery.manifest import LoadOptions, load_job
from brewery.steps import script as script_step

DATA = "lot,kegs,at\nA,1,2031-01-02 03:00:00+02:00\nB,,\nC,3,2031-05-06 00:00:00+02:00\n"
CAST = {"cast": {"mapping": {"kegs": "int", "at": "datetime"}}}


def script(code, mode="row", inputs="lot, kegs, at", **outputs):
    return {"script": {"code": code, "mode": mode, "inputs": inputs, "outputs": outputs or {"x": "int"}}}


def column(text, name="x"):
    return [row[name] for row in csv.DictReader(text.splitlines())]


@pytest.mark.parametrize("chunk_bytes", [7, None])
@pytest.mark.parametrize(
    ("mode", "code", "kind", "expected"),
    [
        ("row", "x = kegs is None", "bool", ["False", "True", "False"]),
        ("row", "x = kegs and kegs * 2.0", "int", ["2", "", "6"]),
        ("row", "x = kegs * 2.5", "float", ["2.5", "", "7.5"]),
        ("row", "x = kegs + 1", "int", ["2", "", "4"]),
        ("row", "x = 'many' if kegs > 2 else 'few'", "str", ["few", "few", "many"]),
        (
            "row",
            "half = kegs / 2\nx = [half is None, kegs is not None, kegs or 0]",
            "str",
            ["[false, true, 1]", "[true, false, 0]", "[false, true, 3]"],
        ),
        ("row", "try:\n  x = kegs * 2\nexcept TypeError:\n  x = -1", "int", ["2", "-1", "6"]),
        ("row", "x = kegs or float('nan')", "FLOAT", ["1.0", "", "3.0"]),
        ("row", "x = {'A': '007', 'B': True, 'C': np.int8(3)}[lot]", "int", ["7", "1", "3"]),
        ("row", "x = at and at.strftime('%H%z')", "str", ["03+0200", "", "00+0200"]),
        ("row", "x = at", "datetime", ["2031-01-02 03:00:00+02:00", "", "2031-05-06 00:00:00+02:00"]),
        ("row", "x = at and at.date()", "date", ["2031-01-02", "", "2031-05-06"]),
        ("row", "max = max(kegs or 0, 2)\nx = [max * n for n in range(2)]", "str", ["[0, 2]", "[0, 2]", "[0, 3]"]),
        ("row", "try:\n  x = int(lot)\nexcept ValueError:\n  x = -1", "int", ["-1", "-1", "-1"]),
        ("row", "def twice():\n  return 2 * n\nn = len(lot)\nx = twice()", "int", ["2", "2", "2"]),
        ("row", "x = kegs or lot", "any", ["1", "B", "3"]),
        ("row", "x = kegs or 0.5", "any", ["1.0", "0.5", "3.0"]),
        ("vectorized", "x = kegs / kegs.sum()", "float", ["0.25", "", "0.75"]),
        ("vectorized", "x = kegs + 2**62", "int", [str(2**62 + 1), "", str(2**62 + 3)]),
        ("vectorized", "x = lot.shift(1)", "str", ["", "A", "B"]),
        ("vectorized", "x = lot.sort_values(ascending=False)", "str", ["A", "B", "C"]),
        ("vectorized", "x = kegs[lot == 'C']", "any", ["", "", "3"]),
        ("vectorized", "x = np.where(lot == 'A', '', 'no')", "str", ["", "no", "no"]),
        ("vectorized", "x = len(lot)", "float", ["3.0", "3.0", "3.0"]),
        ("vectorized", "x = at.dt.hour", "int", ["3", "", "0"]),
        ("vectorized", "x = at.dt.tz_localize(None).dt.normalize()", "date", ["2031-01-02", "", "2031-05-06"]),
        ("vectorized", "x = at", "any", ["2031-01-02 03:00:00+02:00", "", "2031-05-06 00:00:00+02:00"]),
    ],
)
def test_values(job, mode, code, kind, expected, chunk_bytes):
    assert column(job.write(DATA, [CAST, script(code, mode, x=kind)]).result(chunk_bytes=chunk_bytes)) == expected


@pytest.mark.parametrize("mode", ["row", "vectorized"])
def test_outputs_keep_their_place_and_later_steps_know_their_types(job, mode):
    steps = [script("lot = 4\nnew = 2", mode, [], new="any", lot="int"), {"filter": {"expr": "lot / new == 2"}}]
    assert job.write("lot,b\nA,x\n", steps).result() == "lot,b,new\n4,x,2\n"
    assert job.write("lot,b\n", steps[:1]).result() == "lot,b,new\n"


@pytest.mark.parametrize(
    ("mode", "code", "message"),
    [
        ("row", "y = 1\nx = at.year + y", "line 3, step 2 .*: line 2 of the code raised AttributeError"),
        ("row", "if kegs: x = 1", "line 3, .*did not assign the output 'x'"),
        ("row", "x = 2.5 if lot == 'C' else 1", "line 4, column 'x'.*not a whole number"),
        ("row", "x = 2**63", "line 2, column 'x'.*overflow"),
        ("vectorized", "x = kegs / 2 + 0.5 * (lot == 'A')", "line 4, column 'x'.*not a whole number"),
        ("vectorized", "x = [1, 2]", "does not have one value for each row"),
        ("vectorized", "x = kegs.groupby(lot).sum()", "its index is not that of the inputs"),
        ("vectorized", "x = kegs.nothing", "step 2 .*line 1 of the code raised AttributeError"),
    ],
)
def test_failures(job, mode, code, message):
    with pytest.raises(DataError, match=message):
        job.write(DATA, [CAST, script(code, mode)]).run()
    assert not job.output.exists()


def test_columns_with_awkward_names(job):
    steps = [script("max = max(1, 2)", inputs=["a b", "if", "if"], **{"a b": "int", "max": "int"})]
    assert job.write("a b,if\n07,x\n", steps).result() == "a b,if,max\n7,x,2\n"
    with pytest.raises(DataError, match="did not assign the output 'max'"):
        job.write(None, [script("if max(0, 0): max = 'x'", inputs=[], max="str")]).run()


def test_columns_that_python_would_take_for_one_name(job):
    names = ["nº", "no"]
    steps = [script("no = int(no) + 1", inputs=names, **dict.fromkeys(names, "int"))]
    assert job.write("nº,no\n1,5\n", steps).result() == "nº,no\n1,6\n"


def test_a_rejected_record_does_not_depend_on_the_other_rows_of_its_batch(job):
    pl.DataFrame({"n": range(9)}).write_parquet(job.path / "in.parquet", row_group_size=1)
    code = "a = n.astype(str).where(n != 1, 'bad')\nb = n.astype(str).where(n != 8, 'bad')"
    step = {"script": {"code": code, "inputs": ["n"], "outputs": {"a": "int", "b": "float"}}}
    source = {"type": "parquet", "extract": {"table": "in.parquet"}}
    job.write(None, [step], source=source, rejects={"table": "rejects.csv"})
    for chunk_bytes in (None, 8):
        job.run(chunk_bytes=chunk_bytes)
        assert column((job.path / "rejects.csv").read_text(), "record") == ["1,bad,1", "8,8,bad"]


def test_bad_rows_can_be_set_aside(job):
    job.write("n\n2\n0\n4\n1\n", [script("x = 2 / int(n)", inputs="n")], rejects={"table": "bad.csv"})
    assert job.result() == "n,x\n2,1\n1,2\n"
    assert column((job.path / "bad.csv").read_text(), "line") == ["3", "4"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\nx = (", "never closed, in line 2"),
        ("return 1", "outside function"),
        ("x = 1\ndef f():\n  global x", "cannot use `global`, in line 3"),
        ("import os", "cannot import"),
        ("x = open('f')", "'open' is not available"),
        ("x = [eval(n) for n in lot]", "'eval' is not available"),
        ("x = lot.__class__", "'__class__' is not available"),
        ("x = keg", "unknown name 'keg'(.|\n)*Did you mean 'kegs'"),
        ("y = 1", "never assigns the output 'x'"),
        ("x = lot.{{ param:p }}", "must stand for a whole value"),
        ("x = " + "-" * 100_000 + "1", "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_loading_finds_mistakes(job, code, message):
    with pytest.raises(JobError, match=f"transformations.yaml, line 2(.|\n)*{message}"):
        load_job(job.write(None, [script(code)]).path, LoadOptions(params={"p": "upper"}))


@pytest.mark.parametrize(
    "code", ["x = '{{ param:p }}'", "x = {{ param:p }}", "x = f'''{{ param:p }}'''  # {{ param:p }}", "x = params['p']"]
)
def test_a_pasted_value_stays_a_value(job, code):
    value = '\'; x = "{lot}" \\n #'
    (job.path / "parameters.yaml").write_text("parameters:\n  p:\n    default: |-\n      " + value)
    assert column(job.write("lot\nA\n", [script(code, inputs="lot", x="str")]).result()) == [value]


def test_a_missing_pandas_is_named_before_the_run(job, monkeypatch):
    monkeypatch.setattr("brewery.steps.script.find_spec", lambda name: None)  # Fakes its absence.
    with pytest.raises(OutsideError, match=r"brewery-etl\[pandas\]"):
        job.write(DATA, [script("x = 1", "vectorized")]).run()
    assert column(job.write(DATA, [script("x = 1")]).result()) == ["1"] * 3


@pytest.mark.parametrize(
    ("code", "kind", "runs_in_batches"),
    [
        ("x = np.where(f > 0, f * n, 0.0)", "float", True),
        ("x = np.where(f > 0, n, 0.5)", "float", True),
        ("y = n * m\nx = -y + 1", "int", True),
        ("x = n - m", "float", True),
        ("x = (n / m).round(2) + abs(f / 0)", "float", True),
        ("x = np.floor(n / m) * np.sqrt(f)", "float", True),
        ("x = (n > m) | ~(f <= 1)", "bool", True),
        ("x = np.where(f > 0, 'up', '')", "str", True),
        ("x = np.where(f > 0, 1, 2) * n", "int", True),
        ("x = round(f * 1.05, 1) + round(n / 2) + (f - 3).abs() + np.round(f, -1)", "float", True),
        ("x = 7", "int", True),
        ("x = 'a'", "str", True),
        ("x = f", "float", True),
        ("x = n // m", "float", False),
        ("x = n / m > 0", "bool", False),
        ("x = n > f", "bool", False),
        ("x = np.where(f > 0, n, 0)", "float", False),
        ("x = n * m", "str", False),
        ("x = f - f.mean()", "float", False),
        ("x = f + f[0]", "float", False),
    ],
)
@pytest.mark.parametrize("gap", ["", "1"], ids=["as Series", "as arrays"])
def test_code_runs_in_batches_only_if_that_changes_no_answer(job, monkeypatch, gap, code, kind, runs_in_batches):
    ints, floats = ["0", gap, "-3", "9007199254740993"], ["0.0", "", "2.5", "-1e300", "inf"]
    data = "n,m,f\n" + "".join(f"{n},{m},{f}\n" for n in ints for m in ints for f in floats)
    cast = {"cast": {"mapping": {"n": "int", "m": "int", "f": "float"}}}
    job.write(data, [cast, script(code, "vectorized", "n, m, f", x=kind)])
    monkeypatch.setattr(script_step, "ElementwiseScript", op := Mock(wraps=script_step.ElementwiseScript))
    in_batches = job.result(chunk_bytes=40)
    assert op.called == runs_in_batches
    job.output.unlink()
    monkeypatch.setattr(script_step, "is_elementwise", lambda *_: False)
    assert job.result() == in_batches


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = note.upper() + '!'", ["A!", "!"]),
        ("x = len(note)", ["1", "0"]),
        ("x = 'none' if note == '' else note", ["a", "none"]),
        ("x = [note != '', note in ('', 'b'), note is None]", ["[true, false, false]", "[false, true, true]"]),
        ("x = 'none' if note is None else note.upper()", ["A", "none"]),
    ],
)
def test_an_empty_cell_is_both_missing_and_empty_text(job, code, expected):
    assert column(job.write("id,note\n1,a\n2,\n", [script(code, inputs="note", x="str")]).result()) == expected
