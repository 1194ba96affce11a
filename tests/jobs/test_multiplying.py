"""Steps that multiply rows or columns work in bounded batches, and hand over their results in parts."""

import json
import pickle

import pytest

from brewery.brewer.programs import Programs
from brewery.coordinator.run.stages import Stages
from brewery.errors import DataError
from brewery.schema.overlay import updated

LONG = "y" * 3000
LEFT = "k,a,long\n" + "".join(f"1,{row},{LONG}\n" for row in range(40))
RIGHT = "k,b\n" + "".join(f"1,{row}\n" for row in range(200))
JOBS = {
    "join": (LEFT, "- join: {right: other, key: k}", 8000),
    "cross join": (LEFT, "- join: {right: other, how: cross}", 8000),
    "short rows that match a long one": (
        "k,a\n" + "".join(f"2,{row}\n" for row in range(8000)),
        "- join: {right: other, key: k}",
        8000,
    ),
    "one row's pieces": (f"a,long\n{';'.join('x' * 8000)},{LONG}\n", "- text_to_rows: {column: a, sep: ;}", 8000),
    "unpivot": (
        f"long,{','.join(f'c{at}' for at in range(200))}\n" + f"{LONG}{',1' * 200}\n" * 40,
        "- unpivot: {id_vars: long}",
        8000,
    ),
    "pivot": (
        "i,c,v\n" + "".join(f"i{row},c{row % 1500},v\n" for row in range(4000)),
        "- pivot: {index: i, column: c, values: v}",
        4000,
    ),
}


@pytest.fixture
def parts(monkeypatch):
    """The size of every result that reaches the coordinator, and whether more followed it."""
    seen, accept = [], Stages._accept

    def spy(self, pipeline, program, task, result):
        seen.append((sum(output.size_bytes for output in result.outputs), result.has_more))
        accept(self, pipeline, program, task, result)

    monkeypatch.setattr(Stages, "_accept", spy)
    return seen


@pytest.mark.parametrize("name", JOBS)
def test_parts_are_bounded_and_change_nothing(job, parts, name):
    data, steps, rows = JOBS[name]
    whole = job.write(data, steps, other=f"k,b\n2,{LONG}\n" if data.startswith("k,a\n") else RIGHT).result()
    assert not any(has_more for _, has_more in parts)
    parts.clear()
    report = job.run(memory_bytes=1 << 20, chunk_bytes=1 << 20)
    assert (job.output.read_text(), report.rows_written) == (whole, rows)
    assert any(has_more for _, has_more in parts) or name == "cross join"  # That one is given small tasks instead.
    assert max(size for size, _ in parts) < min(17 << 20, len(whole))


@pytest.mark.parametrize(
    "step",
    [
        "sort: {by: b, ascending: false}",
        "deduplicate: {columns: [a, b, long]}",
        "window: {partition_by: a, order_by: b, columns: {before: {func: lag, col: long}}}",
    ],
)
def test_partitions_are_counted_again_for_multiplied_rows(job, monkeypatch, step):
    steps = f"- join: {{right: other, key: k}}\n- cast: {{mapping: {{b: int}}}}\n- {step}"
    left = "k,a,long\n" + "".join(f"1,{row},{'y' * 500}\n" for row in range(200))
    whole = job.write(left, steps, other=RIGHT).result()
    sizes, accept = [], Stages._accept

    def spy(self, pipeline, program, task, result):
        sizes.append(task.piece.size_bytes or 0)
        accept(self, pipeline, program, task, result)

    monkeypatch.setattr(Stages, "_accept", spy)
    report = job.run(memory_bytes=1 << 20, chunk_bytes=1 << 20)
    assert (job.output.read_text() == whole, report.rows_read, report.rows_written) == (True, 400, 40_000)
    assert max(sizes) < 10 << 20  # The rows come to 20 MB.


@pytest.mark.parametrize("memory_bytes", [1 << 20, 1 << 30])
def test_bad_rows_in_a_later_part_keep_their_lines(job, memory_bytes):
    steps = "- join: {right: other, key: k}\n- cast: {mapping: {b: int}}\n- check: {expr: a != '38' or b > 0}"
    job.write(LEFT, steps, other=RIGHT, rejects={"table": "rejects.csv"}).run(memory_bytes=memory_bytes)
    assert (job.path / "rejects.csv").read_text().splitlines()[1].startswith("in.csv,40,")
    steps = "- join: {right: other, key: k}\n- cast: {mapping: {a: int}}\n- calculate: {column: c, expr: 1 // (a - 38)}"
    with pytest.raises(DataError, match=r"line 40.*division by zero"):
        job.write(LEFT + f"1,x,{LONG}\n", steps).run(memory_bytes=memory_bytes)


def test_any_brewer_can_give_any_part(job, monkeypatch):
    asked, accept = [], Stages._accept

    def redo(self, pipeline, program, task, result):
        if task.part:
            fresh = Programs(is_remote=False)
            fresh.add(1, pickle.dumps(program))
            again = fresh.brew(1, pickle.dumps(task), None)
            asked.append([bytes(each.data) for each in again.outputs] == [bytes(each.data) for each in result.outputs])
        accept(self, pipeline, program, task, result)

    monkeypatch.setattr(Stages, "_accept", redo)
    job.write(*JOBS["join"][:2], other=RIGHT).run(memory_bytes=1 << 20)
    assert asked and all(asked)


def test_changes_to_a_wide_table_keep_the_order_of_its_columns():
    plain = columns = {f"c{at}": at for at in range(300)}
    for at in range(500, 100, -1):
        plain, columns = {**plain, f"c{at}": -at}, updated(columns, {f"c{at}": -at})
        assert (list(columns.items()), len(columns)) == (list(plain.items()), len(plain))


@pytest.mark.parametrize("name", ["result.json", "result.jsonl"])
def test_json_with_long_keys_is_written_in_parts(job, name):
    key, destination = "k" * 20_000, {"type": "json", "load": {"table": name, "mode": "replace"}}
    job.write(f"{key}\n" + "".join(f"{row}\n" for row in range(700)), destination=destination).run(memory_bytes=1)
    text = (job.path / name).read_text()
    rows = json.loads(text) if name.endswith("json") else map(json.loads, text.splitlines())
    assert [row[key] for row in rows] == list(map(str, range(700)))
