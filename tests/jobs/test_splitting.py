"""Wherever the input is cut, the rows and the errors must be those that Python's `csv` module finds."""

import csv
import gzip
import io
import os
from random import Random

import pytest

from brewery.connectors.csv.boundaries import guess_start, spread_sample
from brewery.connectors.csv.pieces import SLACK_BYTES
from brewery.errors import DataError
from brewery.native import Dialect, padded
from brewery.piece import BATCH_BYTES, Extent, File
from brewery.storage.local.store import LOCAL
from tests.steps.oracle import line

SEEDS = range(*map(int, os.environ.get("BREWERY_TEST_SEEDS", "24").split(":")))
HEADER = "a,b\nx,y\n"  # A plain first row leaves detection nothing to find.
CELLS = ["x", "", "é", '5" p', '"q"', '""', '"a,b"', '"a\nb,c\n"', '"\r\n"', '"\r"', '"say ""hi"""', '"\n""\n,"']
DAMAGE = ['"open', '"shut"x', "one,more", "\n"]


def random_text(random, rows, damage):
    def cell():
        return random.choice(DAMAGE if random.random() < damage else CELLS)

    ends = random.choice([["\n"], ["\r\n"], ["\n", "\r\n", "\r", "\n\n"]])
    text = HEADER + "".join(f"{cell()},{cell()}{random.choice(ends)}" for _ in range(rows))
    return text.rstrip("\r\n") if random.random() < 0.3 else text


def read_by_python(text):
    """The output's rows, and the lines on which the first error may be placed."""
    lines = io.StringIO(text, newline="").readlines()
    reader, rows, start = csv.reader(lines, strict=True), [], 1
    try:
        for cells in reader:
            if "".join(lines[start - 1 : reader.line_num]).strip(",\r\n"):
                if len(cells) != 2:
                    return None, [start]
                rows.append(line(cells))
            start = reader.line_num + 1
    except csv.Error as error:
        # Python gives up on an open quote at the end of the file, and Brewery points to where it opened.
        return None, range(start, reader.line_num + 1) if "end of data" in str(error) else [reader.line_num]
    return "".join(rows[1:]), None


def assert_reads_like_python(job, files, sizes):
    expected, fault = "a,b\n", None
    for name, text in files.items():
        rows, lines = read_by_python(text)
        fault = fault or (lines and (name, lines))
        expected += rows or ""
    messages = set()
    for size in sizes:
        if fault:
            with pytest.raises(DataError) as raised:
                job.run(chunk_bytes=size)
            assert raised.value.place.file == fault[0]
            assert raised.value.place.line in fault[1], size
            messages.add(str(raised.value))
        else:
            assert job.result(chunk_bytes=size) == expected, size
    assert len(messages) <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_every_chunk_size(job, seed):
    text = random_text(Random(seed), 4, damage=0.2 * (seed % 2))
    assert_reads_like_python(job.write(text), {"in.csv": text}, range(1, len(text)))


@pytest.mark.parametrize("seed", SEEDS)
def test_inputs_that_are_read_from_the_top(job, seed):
    random = Random(seed)
    text = random_text(random, 8, damage=0.1 * (seed % 2))
    name, encoding = [("in.csv.gz", "utf-8"), ("in.csv", "utf-16"), ("in.csv", "cp1252")][seed % 3]
    data = text.encode(encoding)
    (job.path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    job.write(source={"extract": {"table": name}, "connection": {"encoding": encoding}})
    assert_reads_like_python(job, {name: text}, [1, 2, 3, random.randrange(4, 40), None])


@pytest.mark.parametrize("seed", SEEDS)
def test_globs_of_small_files(job, seed):
    random = Random(seed)
    files = {f"part{at}.csv": random_text(random, random.randrange(4), 0.08 * (seed % 2)) for at in range(6)}
    for name, text in files.items():
        (job.path / name).write_bytes(text.encode())
    job.write(source={"extract": {"table": "part*.csv"}})
    assert_reads_like_python(job, files, [3, 40, 90, None])


@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 7)])
def test_standard_input_and_output(job, seed, size):
    text = random_text(Random(seed), 30, damage=0.1 * seed)
    job.write(source={"extract": {"table": "-"}}, destination={"load": {"table": "-"}})
    done = job.command("run", "--chunk-size", size, input=text.encode(), text=False)
    rows, lines = read_by_python(text)
    if lines:
        assert done.returncode == 1
        assert any(f"standard input, line {number}:".encode() in done.stderr for number in lines)
    else:
        assert done.stdout.decode() == "a,b\n" + rows


@pytest.mark.parametrize("seed", range(4))
def test_rejects_do_not_follow_the_cuts(job, seed):
    job.write(random_text(Random(seed), 25, damage=0.15) + '\n"shut",\n"",\n', rejects={"table": "rejects.csv"})
    results = {
        (job.result(chunk_bytes=size), (job.path / "rejects.csv").read_bytes()) for size in (1, 2, 5, 11, 60, None)
    }
    assert len(results) == 1


@pytest.mark.parametrize(
    ("length", "sizes"), [(3 * SLACK_BYTES, [5000, SLACK_BYTES, None]), (BATCH_BYTES + 99, [1 << 20, None, 1 << 26])]
)
@pytest.mark.parametrize("tail", ["", "one,cell,more\n"])
def test_records_longer_than_a_chunk(job, length, sizes, tail):
    long = '"' + "on, off\n" * (length // 8) + '"'
    text = HEADER + "x,y\n" * 99 + f"{long},1\nx,y\n{'z' * length},2\n{tail}"
    limit = csv.field_size_limit(2 * length)
    try:
        assert_reads_like_python(job.write(text), {"in.csv": text}, sizes)
    finally:
        csv.field_size_limit(limit)


@pytest.mark.parametrize(
    ("before", "record"),
    [
        pytest.param(f'x\nlike,{"a" * 600},record\nend",5\n', '1,"a\nb",2\n', id="a line within a cell"),
        pytest.param('x\nwords\nits,end",5\n', '1,"a\nb",2\n', id="the end of a cell"),
        pytest.param("x\n", '1,5",2\n', id="a quote that is text"),
    ],
)
def test_a_guess_is_not_fooled(before, record):
    assert guess_start(padded([(before + record * 9).encode()]), Dialect(3), True) == len(before)


def test_a_glimpse_finds_whole_records_that_are_longer_than_its_window(tmp_path):
    body = '"' + 'some words, and ""more""\n' * 400 + '"'
    (path := tmp_path / "in.csv").write_text("".join(f"{number},{body},end\n" for number in range(100)))
    file = File(LOCAL, str(path), path.stat().st_size, 0)
    rows = list(csv.reader(io.StringIO(spread_sample([Extent(file, 0, file.size)], Dialect(3), 10).decode())))
    assert {(row[1].count("\n"), row[2]) for row in rows} == {(400, "end")}
    assert {int(row[0]) // 10 for row in rows} == set(range(10))


def test_a_glimpse_finds_records_where_no_stretch_is_free_of_bad_ones(tmp_path):
    (path := tmp_path / "in.csv").write_text("".join(f"{n},a,b{',c' * (n % 4 == 3)}\n" for n in range(100_000)))
    file = File(LOCAL, str(path), path.stat().st_size, 0)
    found = spread_sample([Extent(file, 0, file.size)], Dialect(3), 10)
    assert {int(line.split(b",")[0]) // 10_000 for line in found.splitlines()} == set(range(10))
    assert len(found) < file.size // 10
