"""Several outputs from one read, in manifests."""

import json
import sqlite3
from contextlib import closing

import jsonschema
import pytest
import yaml

from brewery.bench.scaling import _diverted
from brewery.connectors.json.destination import JsonDestination
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.preview import preview_job
from brewery.coordinator.run.report import Settings
from brewery.errors import DataError, JobError, OutsideError
from brewery.manifest import load_job
from brewery.manifest.json_schema import json_schema

KEGS = "lot,kegs\nA,3\nB,0\nC,\nD,7\n"
CAST = {"cast": {"mapping": {"kegs": "int"}}}


def pour(table="side.csv", type="csv", **parameters):
    return {"pour": {"to": {"type": type, "load": {"table": table, "mode": "replace"}}, **parameters}}


def pours(type, connection, *tables):
    return [{"pour": {"to": {"type": type, "connection": connection, "load": {"table": each}}}} for each in tables]


def sqlite(table, **load):
    return {"type": "sqlite", "connection": {"path": "b.db"}, "load": {"table": table, "mode": "replace", **load}}


def lots(path):
    return "".join(line[0] for line in path.read_text().split()[1:])


@pytest.mark.parametrize("settings", [{}, {"chunk_bytes": 5}, {"rewrites": False}])
@pytest.mark.parametrize(
    ("parameters", "later", "side", "main", "filtered"),
    [
        ({}, [], "ABCD", "ABCD", 0),
        ({"where": "kegs > 0"}, [], "AD", "ABCD", 0),
        ({"where": "kegs > 0", "keep": False}, [], "AD", "BC", 2),
        ({"keep": False}, [], "ABCD", "", 4),
        ({"where": "kegs > 99"}, [], "", "ABCD", 0),
        ({"where": "kegs > kegs.mean()", "keep": False}, [], "D", "ABC", 1),
        ({"where": "kegs > 0"}, [{"limit": {"rows": 1}}], "AD", "A", 3),
        ({"where": "kegs > 0"}, [{"filter": {"expr": "kegs < 5"}}, {"select": {"columns": "lot"}}], "AD", "AB", 2),
        ({"where": "kegs > 0"}, [{"sort": {"by": "lot", "ascending": False}}], "AD", "DCBA", 0),
        ({"where": "kegs > 0"}, [{"deduplicate": {}}], "AD", "ABCD", 0),
    ],
)
def test_rows_and_counts(job, settings, parameters, later, side, main, filtered):
    report = job.write(KEGS, [CAST, pour(**parameters), *later]).run(**settings)
    assert (job.path / "side.csv").read_text().startswith("lot,kegs\n")
    assert (lots(job.path / "side.csv"), lots(job.output)) == (side, main)
    assert [(each.destination, each.rows) for each in report.outputs] == [
        ("side.csv", len(side)),
        ("out/result.csv", len(main)),
    ]
    assert (report.rows_read, report.rows_written, report.rows_filtered) == (4, len(main), filtered)


def test_a_row_whose_condition_fails_is_rejected_once(job):
    report = job.write(KEGS, [CAST, pour(where="6 // kegs > 1")], rejects={"table": "bad.csv"}).run()
    assert (lots(job.path / "side.csv"), lots(job.output), report.rows_rejected) == ("A", "ACD", 1)


def test_nothing_is_published_if_a_later_step_fails(job):
    with pytest.raises(DataError) as raised:
        job.write(KEGS + "E,x\n", [pour(where="lot == 'A'"), CAST]).run(chunk_bytes=5)
    assert not (job.path / "side.csv").exists() and not hasattr(raised.value, "__notes__")


def test_a_failure_to_publish_lists_what_landed(job, monkeypatch):
    """The failure is faked. The second table shares the transaction of the first, and so lands with it."""
    real = JsonDestination.open

    def refuse():
        raise OutsideError("the disk is gone")

    def failing(*arguments):
        writer = real(*arguments)
        writer.commit = refuse
        return writer

    monkeypatch.setattr(JsonDestination, "open", failing)
    steps = [
        {"pour": {"to": sqlite("one"), "where": "lot == 'A'"}},
        pour("b.jsonl", "json"),
        {"pour": {"to": sqlite("two")}},
    ]
    with pytest.raises(OutsideError) as raised:
        job.write(KEGS, steps).run()
    assert raised.value.__notes__ == [
        "Published: one (1 row), two (4 rows).",
        "Not published: b.jsonl, out/result.csv.",
    ]
    with closing(sqlite3.connect(job.path / "b.db")) as database:
        assert database.execute("SELECT count(*) FROM two").fetchall() == [(4,)]
    assert not job.output.exists()


def test_an_empty_source_does_not_empty_a_side_table(job):
    steps = [CAST, {"pour": {"to": sqlite("full"), "where": "kegs > 5"}}]
    job.write(KEGS, steps).run()
    with pytest.raises(DataError, match="would empty full"):
        job.write("lot,kegs\n", steps).run()
    assert job.write("lot,kegs\nA,1\nB,x\n", steps, rejects={"table": "bad.csv"}).run().outputs[0].rows == 0


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"pour": {"to": "result"}}], "writes to out/result.csv twice"),
        ([pour("./out/../out/result.csv")], "twice"),
        ([pour("-"), pour("/dev/stdout")], "twice"),
        ([pour("bad.csv")], "writes to bad.csv twice"),
        ([{"pour": {"to": sqlite("a")}}, {"pour": {"to": sqlite("A", mode="append")}}], "twice"),
        (pours("mysql", {"database": "shop"}, "t", "shop.t"), "twice"),
        (pours("postgresql", {}, "t", 'public."t"'), "twice"),
        (pours("duckdb", {"path": "b.duckdb"}, '"T"', "main.t"), "twice"),
        ([{"pour": {"to": "reslut"}}], "no destination has the id 'reslut'\n  Did you mean 'result'"),
        ([{"pour": {"where": "kegs > 0"}}], "pour needs the key 'to'"),
    ],
)
def test_mistakes_are_found_before_the_run(job, steps, message):
    with pytest.raises(JobError, match=f"transformations.yaml, line .*{message}"):
        load_job(job.write(KEGS, steps, rejects={"table": "bad.csv"}).path)


def test_previews_and_benchmarks_leave_the_outputs_alone(job, cluster, tmp_path_factory):
    loaded = load_job(job.write(KEGS, [pour("a.csv"), pour("b.csv", where="lot == 'A'", keep=False)]).path)
    assert [len(each.rows) for each in preview_job(loaded, cluster, Settings())] == [4, 4, 3]
    run_job(_diverted(loaded, scratch := tmp_path_factory.mktemp("scratch")), cluster)
    assert len(list(scratch.iterdir())) == 3 and not list(job.path.glob("[ab].csv"))


def test_a_password_in_a_declaration_is_a_secret(job):
    to = {"type": "postgresql", "connection": {"password": "hunter22"}, "load": {"table": "t"}}
    assert "hunter22" in load_job(job.write(KEGS, [{"pour": {"to": to}}]).path).secrets


def test_the_json_schema_takes_an_id_or_a_declaration():
    validator = jsonschema.Draft202012Validator(json_schema("transformations"))
    steps = [pour(), {"pour": {"to": "side"}}, pour(type="cvs"), {"pour": {"to": {"type": "csv"}}}]
    assert [validator.is_valid({"steps": [step]}) for step in steps] == [True, True, False, False]


def test_commands_know_of_every_output(job):
    job.write(KEGS, [{"pour": {"to": "side", "where": "lot == 'A'"}}], source={"extract": {"table": "-"}})
    declared = yaml.safe_load((job.path / "destinations.yaml").read_text())
    declared["destinations"]["side"] = pour()["pour"]["to"]
    (job.path / "destinations.yaml").write_text(yaml.safe_dump(declared))
    for arguments in (["validate"], ["test"], ["explain"], ["run", "--dry-run"]):
        done = job.command(*arguments, input=KEGS)
        assert done.returncode == 0 and "side.csv" in done.stdout + done.stderr, done.stderr
    assert not (job.path / "side.csv").exists()
    outputs = json.loads(job.command("run", "--json", input=KEGS).stdout)["outputs"]
    assert [(each["destination"], each["rows"]) for each in outputs] == [("side.csv", 1), ("out/result.csv", 4)]
    assert "1 to side.csv" in job.command("history", 1).stdout


def test_the_items_of_a_workflow_may_not_replace_one_side_output(job):
    job.write(KEGS, [pour()], destination={"load": {"table": "all.csv", "mode": "append"}})
    step = {"name": "load", "type": "job", "job": ".", "for_each": {"items": [1, 2]}}
    (job.path / "workflow.yaml").write_text(yaml.safe_dump({"workflow": {"name": "twice", "steps": [step]}}))
    assert "each item would replace what the one before wrote to side.csv" in job.command("workflow", "run").stderr
