"""What a newcomer is told after the usual slips."""

import pytest

from brewery.errors import BreweryError

DATA = "id,text\n1,a b\n"

SLIPS = [
    ({"source": {"encoding": "cp1252"}}, "It belongs under `connection`."),
    ({"destination": {"mode": "replace"}}, "It belongs under `load`."),
    ({"rejects": "bad.csv"}, "Its keys are 'table', 'max'."),
    ({"steps": "- deduplicate: {keep: newest}"}, "'first' or 'last', not 'newest'"),
    ({"steps": "- deduplicate: {keep: frist}"}, "Did you mean 'first'?"),
    ({"steps": "- aggregate: {by: id, agg: {hits: count}}"}, "To count rows, write `hits: size`."),
    ({"steps": "- join: {right: other, key: id}", "other": "no\n1\n"}, "use `left_key` and `right_key`."),
]


@pytest.mark.parametrize(("slip", "ending"), SLIPS)
def test_the_message_ends_with_the_remedy(job, slip, ending):
    with pytest.raises(BreweryError) as raised:
        job.write(DATA, **slip).run()
    assert str(raised.value).endswith(ending)


def test_rejects_outside_the_pipeline_section(job):
    pipeline = job.write(DATA).path / "pipeline.yaml"
    pipeline.write_text(pipeline.read_text() + "rejects: {table: bad.csv}\n")
    with pytest.raises(BreweryError, match="It belongs under `pipeline`"):
        job.run()


@pytest.mark.parametrize("header", ["id;name;size", "id;name;Größe"])
def test_a_title_does_not_hide_a_wrong_encoding(job, header):
    export = f"Customers;;\n;;\n{header}\n1;Müller;2\n2;Jörg;3\n".encode("cp1252")
    with pytest.raises(BreweryError, match=r"connection\.encoding"):
        job.write(export).run()


@pytest.mark.parametrize(("second", "noted"), [("+02:00", True), ("+01:00", False)])
def test_a_move_to_utc_is_noted(job, second, noted):
    job.write(f"at\n2031-03-29T00:30:00+01:00\n2031-03-31T00:30:00{second}\n", "- cast: {mapping: {at: datetime}}")
    assert ("column 'at' read in UTC, since its offsets differ" in job.run().notes) == noted


def test_naming_a_manifest_instead_of_its_folder(job):
    assert "Name the folder: brewery run ." in job.write(DATA).command("run", "pipeline.yaml").stderr


def test_a_run_prints_no_warning(job):
    """From 3.12 on, Python warns of a fork beside any thread."""
    run = job.write(DATA).command("run")
    assert run.returncode == 0
    assert "Warning" not in run.stderr
