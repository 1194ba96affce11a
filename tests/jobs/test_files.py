"""Files as people bring them: each gives the clean file's result, or an error that names the cause."""

import gzip

import pytest

from brewery.errors import BreweryError, DataError, JobError

CLEAN = "hop,farm\nSaaz,Žatec\nPerle,Hüll\n"
MANY = "hop,kg\n" + "Saaz,1\n" * 50_000  # More than any sample.
SELECT = "- select: {columns: [hop, farm]}"

SAME_AS_CLEAN = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "space after each separator": CLEAN.replace(",", ", "),
    "BOM and quoted header": '\ufeff"hop","farm"\r\nSaaz,Žatec\r\nPerle,Hüll\r\n',
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": "hop,farm\r\nSaaz,Žatec\rPerle,Hüll\n",
    "no final line end": CLEAN.rstrip(),
    "blank records": "hop,farm\n\nSaaz,Žatec\n,\nPerle,Hüll\n\n\n",
    "trailing separator": "hop,farm\nSaaz,Žatec,\nPerle,Hüll,\n",
    "title": "Harvest 2031\n\n" + CLEAN,
    "header in other case, with spaces": CLEAN.replace("hop,farm", " HOP ,Farm"),
    "unnamed columns": ",hop,farm,\n0,Saaz,Žatec,\n1,Perle,Hüll,\n",
}
WITH_OPTIONS = [
    ({"encoding": "utf-16"}, CLEAN.encode("utf-16")),
    ({"encoding": "cp1250", "delimiter": ":"}, CLEAN.replace(",", ":").encode("cp1250")),
    ({"quotechar": "'"}, CLEAN.replace("Saaz", "'Saaz'")),
    ({"escapechar": "\\"}, CLEAN.replace("Saaz", "Sa\\az")),
    ({"skip_rows": 2}, "two lines\nof, odd, notes\n" + CLEAN),
    ({"pad_short_rows": True}, "hop,farm,note\nSaaz,Žatec\nPerle,Hüll,late\n"),
]
UNCHANGED = {
    "lookalikes": "a,b,c,d,e\n007,+49,1.10,2E3,NA\nyes,03-04-05,null,nan,123456789012345678901\n",
    "hash lines": "code,n\n#N/A,1\n# note,2\n",
    "spaces": "a,b\n x , 1\ny ,2 \n",
    "header only": "a,b\n",
    "repeated names": "a,a,b\n1,2,3\n",
    "rows inside a cell": 'a,b\n"x\n1,2\n3,4\n",5\n"say ""no""\r\n",6\n',
    "a row with no value": 'a,b\n"",\n',
    "late quote and late text": MANY + '"a,b",one\n',
}
CASTS = [
    ("hop;kg\nSaaz;1,25\nPerle;10,5\n", "float", {}, ["1.25", "10.5"]),
    ('hop,kg\nSaaz,"1.250,5"\n', "float", {"decimal": ",", "thousands": "."}, ["1250.5"]),
    ("hop,kg\nSaaz,NA\nPerle,9007199254740993\n", "int", {"null_values": ["NA"]}, ["", "9007199254740993"]),
    ("hop,kg\nSaaz,\nPerle,OFF\n", "bool", {}, ["", "False"]),
    ("hop,kg\nSaaz,01/02/2031\nPerle,25/12/2031\n", "date", {}, ["2031-02-01", "2031-12-25"]),
    ("hop,kg\nSaaz,2031-03-01\nPerle,\n", "datetime", {}, ["2031-03-01 00:00:00", ""]),
]
REFUSED = {
    "short row": (MANY + "Perle\n", [], "in.csv, line 50002", "skip_footer"),
    "long row": ('hop,kg\n"a\nb\nc",1\nd,2,3\n', [], "line 5", "3 cells"),
    "unclosed quote": ('hop,kg\na,1\nb,"2\nc,3\n', [], "line 3", "never closed"),
    "backslash escapes": ('hop,kg\na,1\n"b \\"c\\"",2\n', [], "line 3", "escapechar"),
    "cp1252, in an unused column": (MANY.encode() + b"H\xfcll,1\n", "- drop: {columns: hop}", "50002", "encoding"),
    "utf-16": (CLEAN.encode("utf-16"), [], "in.csv", "encoding"),
    "no bytes": ("", [], "in.csv", "empty"),
    "repeated name in use": ("a,a\n1,2\n", "- select: {columns: a}", "'a'", "2 columns"),
    "late fraction": (MANY + "Perle,2.6\n", "- cast: {mapping: {kg: int}}", "line 50002, column 'kg'", "'2.6'"),
    "decimal comma": ('hop,kg\na,"12,5"\n', "- cast: {mapping: {kg: float}}", "'12,5'", "decimal"),
    "dates that read two ways": ("on\n01/02/2031\n", "- cast: {mapping: {'on': date}}", "'on'", "format"),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_ordinary_files_need_no_option(job, name):
    job.write(SAME_AS_CLEAN[name], SELECT)
    assert [job.result(chunk_bytes=size) for size in (1, None)] == [CLEAN, CLEAN]


@pytest.mark.parametrize(("connection", "data"), WITH_OPTIONS)
def test_options(job, connection, data):
    assert job.write(data, SELECT, source={"connection": connection}).result(chunk_bytes=3) == CLEAN


@pytest.mark.parametrize("name", UNCHANGED)
def test_cells_come_out_as_they_went_in(job, name):
    assert job.write(UNCHANGED[name]).result() == UNCHANGED[name]


def test_a_stray_quote_is_text(job):
    job.write('a,b\n5" pipe,x\ny,"up\n1,down"\n')
    assert job.result(chunk_bytes=4) == 'a,b\n"5"" pipe",x\ny,"up\n1,down"\n'


@pytest.mark.parametrize(("data", "kind", "connection", "values"), CASTS)
def test_notations(job, data, kind, connection, values):
    job.write(data, [{"cast": {"mapping": {"kg": kind}}}], source={"connection": connection})
    assert [line.partition(",")[2] for line in job.result().splitlines()[1:]] == values


@pytest.mark.parametrize("name", REFUSED)
def test_damaged_and_ambiguous_files(job, name):
    data, steps, *words = REFUSED[name]
    with pytest.raises(BreweryError) as raised:
        job.write(data, steps).run()
    assert all(each in str(raised.value) for each in words), raised.value


def test_the_summary_says_what_was_detected(job):
    report = job.write("Harvest\n\nhop;kg\n\nSaaz;1,5\n", "- cast: {mapping: {kg: float}}").run()
    assert all(word in " ".join(report.notes) for word in ("semicolon", "title", "decimal comma")), report.notes
    assert report.rows_skipped == 3


def test_a_glob_matches_columns_by_name(job):
    members = b"".join(gzip.compress(part.encode()) for part in ("Farm;hop\nHü", "ll;Perle\n"))
    for name, data in {"a.CSV": "hop,farm\nSaaz,Žatec".encode(), "b.csv.gz": members, "c.csv": b"hop,farm\n"}.items():
        (job.path / f"part-{name}").write_bytes(data)
    assert job.write(source={"extract": {"table": "part-*"}}).result() == CLEAN

    (job.path / "part-d.csv").write_text("hop,farm,kg\n")
    with pytest.raises(BreweryError, match=r"part-d\.csv.*also has 'kg'"):
        job.run()


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_glob_may_not_take_in_the_earlier_output(job, mode):
    job.write(CLEAN, source={"extract": {"table": "**/*.csv"}}, destination={"load": {"table": "z.csv", "mode": mode}})
    job.run()
    with pytest.raises(JobError, match=r"z\.csv.*'\*\*/\*\.csv'"):
        job.run()
    assert (job.path / "z.csv").read_text() == CLEAN


@pytest.mark.parametrize(
    ("load", "old", "new"),
    [
        ({"mode": "replace"}, "other\n1\n", CLEAN),
        ({}, None, CLEAN),
        ({}, "hop,farm\nFuggle,Kent", "hop,farm\nFuggle,Kent\nSaaz,Žatec\nPerle,Hüll\n"),
        ({"atomic": False}, "farm,hop\nKent,Fuggle\n", "farm,hop\nKent,Fuggle\nŽatec,Saaz\nHüll,Perle\n"),
    ],
)
def test_load_modes(job, load, old, new):
    if old:
        (job.path / "all.csv").write_text(old)
    job.write(CLEAN, destination={"load": {"table": "all.csv", **load}}).run()
    assert (job.path / "all.csv").read_text() == new


def test_no_rows_still_replace_the_output(job):
    job.write(CLEAN).run()
    assert job.write(steps="- filter: {expr: hop == 'none'}").result() == "hop,farm\n"


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed_output_reads_back(job, suffix):
    job.write(CLEAN, destination={"load": {"table": f"packed.csv.{suffix}"}}).run(chunk_bytes=5)
    assert job.write(source={"extract": {"table": f"packed.csv.{suffix}"}}).result() == CLEAN


@pytest.mark.parametrize(
    ("load", "new"), [({"mode": "replace"}, "k\nb\na\n"), ({"mode": "append", "atomic": False}, "k\na\nb\nb\na\n")]
)
def test_writing_over_the_input(job, load, new):
    job.write("k\na\nb\n", "- sort: {by: k, ascending: false}", destination={"load": {"table": "in.csv", **load}})
    job.run(chunk_bytes=1)
    assert (job.path / "in.csv").read_text() == new


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("csv", name) for name in ("report.xlsx", "o.parquet", "O.JSONL.gz", "o.csv.zip", "o.db")),
        *(("json", name) for name in ("o.csv", "o.json.bz2")),
        *(("parquet", name) for name in ("o.tsv", "o.avro")),
        ("sqlite", "o.csv"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(job, kind, name):
    connection = {"path": name} if kind == "sqlite" else {}
    with pytest.raises(JobError, match=r"a name ending in .* but this writes .* or `type`"):
        job.write("k\n1\n", destination={"type": kind, "connection": connection, "load": {"table": name}}).run()
    assert not (job.path / name).exists()


def test_rejects_need_a_name_that_fits_csv(job):
    with pytest.raises(JobError, match="stands for JSON, but this writes CSV"):
        job.write("k\n1\n", rejects={"table": "bad.json"}).run()


def test_a_saved_web_page_is_not_read_as_csv(job):
    with pytest.raises(DataError, match="an HTML page"):
        job.write("<!DOCTYPE html>\n<title>Sign in</title>\n").run()
