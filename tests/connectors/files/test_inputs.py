import contextlib
import gzip
import os
import pickle
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from brewery.connectors.base import Folders
from brewery.connectors.files.paths import find_inputs
from brewery.errors import DataError, JobError, OutsideError
from brewery.piece import read
from brewery.storage.compression import codec_for
from brewery.storage.spool import Spool

CONTENT = random.Random(1).randbytes(150_000).hex().encode()
NAMES = ["a.csv", "a.csv.gz", "A.CSV.GZ", "a.csv.zst", "a.Csv.ZST"]


def stored(name, content=CONTENT):
    compress = codec.compress if (codec := codec_for(name)) else bytes
    return compress(content[:7]) + compress(b"") + compress(content[7:])


def find(folder, table, base_path=None):
    return find_inputs(table, Folders(folder), base_path)


def make(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def feed(path, data):
    def write():
        with contextlib.suppress(BrokenPipeError), open(path, "wb", buffering=0) as pipe:
            for start in range(0, len(data), 1000):
                pipe.write(data[start : start + 1000])

    os.mkfifo(path)
    threading.Thread(target=write, daemon=True).start()


TREE = ["b.csv", "a.csv", "C.CSV", "a.txt", "[a].csv", "._a.csv", "d.csv/e.csv", "x [1]/y/f.csv", "~$a.xlsx"]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("a.csv", ["a.csv"]),
        ("./d.csv/../a.csv", ["a.csv"]),
        ("*.csv", ["C.CSV", "[a].csv", "a.csv", "b.csv"]),
        ("[ab].csv", ["a.csv", "b.csv"]),
        ("[a].csv", ["[a].csv"]),
        ("a.???", ["a.csv", "a.txt"]),
        ("*/*.csv", ["d.csv/e.csv"]),
        ("**/[a-f].csv", ["a.csv", "b.csv", "d.csv/e.csv", "x [1]/y/f.csv"]),
        ("**/**/f.csv", ["x [1]/y/f.csv"]),
        ("x [1]/**", ["x [1]/y/f.csv"]),
        (".*", ["._a.csv"]),
        ("~$a.xlsx", ["~$a.xlsx"]),
    ],
)
def test_finds(tmp_path, table, labels):
    job = tmp_path / "job [*]"
    make(job, [*TREE, ".a.csv.brewery-staging"])
    found = find(job, table)
    assert [each.label for each in found] == labels
    assert [Path(each.file.path).read_text() for each in found] == labels


def test_paths_start_at_the_job_the_project_or_home(tmp_path, monkeypatch):
    make(tmp_path, ["project/data/a.csv", "project/job/b.csv", "home/c.csv"])
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    folders = Folders(Path("project/job"), Path("project"))
    for table, base_path, label in [
        ("*.csv", "data", "data/a.csv"),
        ("../data/*.csv", None, "../data/a.csv"),
        (f"{tmp_path}/project/job/*.csv", "data", "b.csv"),
        ("~/*.csv", None, f"{tmp_path}/home/c.csv"),
    ]:
        [found] = find_inputs(table, folders, base_path)
        assert found.label == label
        assert os.path.isabs(found.file.path)


def test_linked_folders_are_read_once(tmp_path):
    make(tmp_path, ["in/z/a.csv", "elsewhere/b.csv"])
    for link, target in [("in/loop", "."), ("in/latest", "z"), ("in/z/up", ".."), ("in/far", "../elsewhere")]:
        (tmp_path / link).symlink_to(target)
    assert [each.label for each in find(tmp_path, "in/**/*.csv")] == ["in/far/b.csv", "in/z/a.csv"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("data/orders.csv", "no such file\n  Nearest: 'Data/Orders.csv'"),
        ("Data/orders*.csv", "no file matches this pattern\n  Nearest: 'Data/Orders.csv'"),
        ("Data/ordres.csv", "Nearest: 'Data/Orders.csv'"),
        ("nowhere/a.csv", "Looked for /"),
        ("Data/Orders.csv/a", "no such file"),
        ("Data", "this is a folder"),
        (".", "this is a folder"),
        ("", "not a file name"),
        ("a\0", "not a file name"),
        ("s3://key:secret@bucket/a.csv", "^the address of an object must look like"),
    ],
)
def test_finds_nothing(tmp_path, table, words):
    make(tmp_path, ["Data/Orders.csv", "Data/zebra.csv"])
    with pytest.raises(JobError, match=words):
        find(tmp_path, table)


def test_a_match_that_cannot_be_read_is_not_passed_over(tmp_path):
    make(tmp_path, ["a.csv"])
    (tmp_path / "b.csv").symlink_to("gone")
    with pytest.raises(OutsideError, match=r"b\.csv: cannot read"):
        find(tmp_path, "*.csv")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize("needs_file", [False, True])
def test_reads(tmp_path, name, is_pipe, needs_file):
    (feed if is_pipe else Path.write_bytes)(tmp_path / name, stored(name))
    [found] = find(tmp_path, name)
    assert found.suffix == ".csv"
    assert found.size_bytes == (None if is_pipe else len(stored(name)))
    assert (found.file is not None) == (name == "a.csv" and not is_pipe)
    for size in (3, 100_000, 0, 20):
        assert found.head(size) == CONTENT[:size]
    if needs_file:
        with Spool() as spool:
            extent = spool.content_of(found)
            assert bytes(read([extent])) == CONTENT
            assert (extent.file.version is None) == (found.file is None)
    else:
        stream, buffer = found.stream(), bytearray(200_000)
        assert stream.readinto(buffer) == len(buffer)
        assert buffer + stream.read() == CONTENT
    if not (needs_file and found.file):
        assert found.position() == len(stored(name))
    found.verify()
    found.close()


@pytest.mark.parametrize("name", ["a.gz", "a.zst"])
def test_damaged_archives(tmp_path, name):
    whole = codec_for(name).compress(CONTENT[:300])
    flipped = whole[:60] + bytes([whole[60] ^ 1]) + whole[61:]
    cuts = [whole[:size] for size in range(1, len(whole))]
    for data in [*cuts, *(whole + cut for cut in cuts), flipped, whole + b"more text", b"a,b\n1,2\n3,4\n5,6\n"]:
        (tmp_path / name).write_bytes(data)
        [found] = find(tmp_path, name)
        with pytest.raises(DataError, match=rf"^{name}: the \w+ file is (cut short|damaged)"):
            found.stream().read()
        found.close()


def test_compressors_can_be_sent_and_write_no_time():
    member = pickle.loads(pickle.dumps(codec_for("a.gz").compress))(memoryview(CONTENT))
    assert gzip.decompress(member) == CONTENT
    assert member[4:8] == bytes(4)
    assert codec_for("a.gz.csv") is None


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text("longer than it was"),
        lambda path: os.utime(path, ns=(0, 0)),
        lambda path: os.replace(path.with_name("b.csv"), path),
        Path.unlink,
    ],
)
def test_notices_changes(tmp_path, change):
    make(tmp_path, ["a.csv", "b.csv"])
    for path in tmp_path.iterdir():
        os.utime(path, ns=(5, 5))
    [found] = find(tmp_path, "a.csv")
    change(tmp_path / "a.csv")
    with pytest.raises(DataError, match=r"a\.csv: the file .* during the run"):
        found.verify()


def test_holds_no_descriptors(tmp_path):
    for number in range(50):
        (tmp_path / f"{number}.gz").write_bytes(gzip.compress(b"abc"))
    before = len(os.listdir("/proc/self/fd"))
    found = find(tmp_path, "*.gz")
    streams = [each.stream() for each in found if each.head(1) == b"a"]
    assert [stream.read() for stream in streams] == [b"abc"] * 50
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("table", ["-", "/dev/stdin"])
@pytest.mark.parametrize("from_file", [False, True])
def test_standard_input(tmp_path, table, from_file):
    script = f"""
import sys
from brewery.connectors.files.paths import find_inputs
assert not {{"pydantic", "isal", "urllib3"}} & set(sys.modules)
from pathlib import Path
from brewery.connectors.base import Folders
[found] = find_inputs({table!r}, Folders(Path()), None)
assert found.file is None
sys.stdout.buffer.write(found.head(5) + found.stream().read())
find_inputs("-", Folders(Path()), None)
"""
    (tmp_path / "a").write_bytes(CONTENT)
    with open(tmp_path / "a") as file:
        source = {"stdin": file} if from_file else {"input": CONTENT}
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, **source)
    assert done.stdout == CONTENT[:5] + CONTENT
    assert b"standard input: it can be read only once" in done.stderr
