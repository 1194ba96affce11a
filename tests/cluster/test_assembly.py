"""Brewers write the files of partitioned outputs and Delta tables. With real brewers, Dask and MinIO."""

import re
from collections import Counter

import polars as pl
import pytest

from brewery.connectors.delta import files as delta_files
from brewery.connectors.partitions import assembly
from brewery.errors import DataError, OutsideError
from brewery.piece import Piece
from brewery.storage.local import folder as local_folder
from brewery.storage.objects import folder as object_folder
from brewery.storage.spool import Spool
from brewery.wire import shared_files
from tests.cluster.hosts import rows
from tests.cluster.test_scratch import elsewhere, hosts
from tests.connectors.objects.minio import s3

__all__ = ["elsewhere", "hosts", "s3"]

CAST = "[cast: {mapping: {n: int}}]"
CHUNK_BYTES = 9000
KINDS = [("csv", ["note"]), ("json", ["note"]), ("parquet", ["note"]), ("delta", ["note"]), ("delta", [])]
every_kind = pytest.mark.parametrize(("type", "keys"), KINDS)


@pytest.fixture(autouse=True)
def relayed(monkeypatch):
    """How often rows have passed through the coordinator. Brewers write even the smallest output."""
    seen = Counter()

    def count(owner, name, kind, counts=lambda *_: True):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: seen.update([kind] * counts(*args)) or original(*args))

    monkeypatch.setattr(assembly, "MIN_BYTES", 0)
    monkeypatch.setattr(assembly, "MAX_FILES", 3)
    count(Spool, "add", "blocks", lambda _, blocks: any(isinstance(each, memoryview) for each in blocks))
    count(Piece, "shipped", "pieces")
    count(object_folder, "read", "files")
    for module in (local_folder, object_folder, delta_files):
        count(module, "read_each", "files")
    return seen


def to(type, keys, table="lake", **more):
    return {"type": type, "load": {"table": table, "mode": "replace", "partition_by": keys}, **more}


def data_files(names, read):
    """Each file's bytes, by its name without the part that is random."""
    wanted = (name for name in names if "_delta_log" not in name)
    return {re.sub(r"(part-\d+)[^.]*", r"\1", name): read(name) for name in wanted}


def on_disk(folder):
    names = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    return data_files(names, lambda name: (folder / name).read_bytes())


def in_bucket(s3):
    names = [name.removeprefix("lake/") for name in s3.names() if name != "in.csv"]
    return data_files(names, lambda name: s3.get(f"lake/{name}"))


def expected_files(job, relayed, type, keys):
    """What the coordinator writes by itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "MIN_BYTES", 1 << 60)
        job.write(rows(2000), CAST, destination=to(type, keys, "expected")).run(chunk_bytes=CHUNK_BYTES)
    assert relayed["files"]
    relayed.clear()
    return on_disk(job.path / "expected")


@every_kind
def test_local_brewers_write_the_files(job, relayed, type, keys):
    expected = expected_files(job, relayed, type, keys)
    report = job.write(None, CAST, destination=to(type, keys)).run(chunk_bytes=CHUNK_BYTES)
    assert on_disk(job.path / "lake") == expected
    assert (report.bytes_written, report.bytes_spilled) == (sum(map(len, expected.values())), 0)
    assert not relayed["files"] and not (keys and relayed["blocks"])
    modes = [{path.stat().st_mode for path in job.path.glob(f"{name}/**/part-*")} for name in ("lake", "expected")]
    assert modes[0] == modes[1]
    assert not list(job.path.glob(".*"))


@every_kind
@pytest.mark.parametrize("has_scratch", [True, False])
def test_other_hosts_write_the_files_if_they_share_scratch_space(
    job, elsewhere, tmp_path, relayed, type, keys, has_scratch
):
    expected = expected_files(job, relayed, type, keys)
    scratch = str(tmp_path / "scratch") if has_scratch else None
    job.write(None, CAST, destination=to(type, keys)).run(elsewhere, chunk_bytes=CHUNK_BYTES, scratch=scratch)
    assert on_disk(job.path / "lake") == expected
    assert bool(relayed.total()) != has_scratch
    assert not list(tmp_path.glob("scratch/*"))


@every_kind
def test_from_bucket_to_bucket_without_the_keys(job, s3, elsewhere, relayed, monkeypatch, type, keys):
    expected, sent, dump = expected_files(job, relayed, type, keys), [], shared_files.dump
    monkeypatch.setattr(shared_files, "dump", lambda task: sent.append(data := dump(task)) or data)
    job.write(None, CAST, destination=to(type, keys, s3.url("lake"), connection=s3.connection))
    job.run(elsewhere, chunk_bytes=CHUNK_BYTES, scratch=s3.url("scratch"))
    assert in_bucket(s3) == expected
    assert not relayed.total()
    assert sent and not any(s3.connection["secret_access_key"].encode() in pickled for pickled in sent)


def test_a_large_object_is_streamed(job, s3, hosts, tmp_path, relayed):
    lines = "".join(f"{n:01000}\n" for n in range(20_000))
    job.write(
        "k,v\n" + "a," + lines[:-1].replace("\n", "\na,") + "\n",
        destination=to("csv", ["k"], s3.url("lake"), connection=s3.connection),
    )
    job.run(hosts, scratch=str(tmp_path / "scratch"))
    assert in_bucket(s3) == {"k=a/part-00000.csv": f"v\n{lines}".encode()}
    assert not relayed.total()


@pytest.mark.parametrize(
    ("method", "marks", "mishap"),
    [
        ("PUT", ["/_brewery/"], "deny"),
        ("PUT", ["/_brewery/", "Signature"], "deny"),
        ("PUT", ["/_brewery/", "Signature"], "lose"),
        ("GET", ["/scratch/", "Signature"], "deny"),
    ],
)
def test_the_coordinator_writes_what_a_brewer_cannot(job, s3, hosts, relayed, method, marks, mishap):
    expected = expected_files(job, relayed, "csv", ["note"])
    s3.rule = lambda request: (
        mishap if request.method == method and all(map(request.target.__contains__, marks)) else None
    )
    job.write(None, CAST, destination=to("csv", ["note"], s3.url("lake"), connection=s3.connection))
    job.run(hosts, chunk_bytes=CHUNK_BYTES, scratch=s3.url("scratch"))
    assert in_bucket(s3) == expected
    assert relayed["files"] == len(expected)


@pytest.mark.parametrize("type", ["parquet", "delta"])
def test_a_failed_copy_takes_back_the_others(job, s3, hosts, tmp_path, type):
    job.write(rows(2000), CAST, destination=to(type, ["note"], s3.url("lake"), connection=s3.connection)).run()
    before = s3.names()
    s3.rule = lambda request: "deny" if request.method == "PUT" and "plain/part" in request.target else None
    with pytest.raises(OutsideError, match="cannot write"):
        job.run(hosts, scratch=str(tmp_path / "scratch"))
    assert s3.names() == before


@every_kind
def test_a_late_bad_row_leaves_the_old_files(job, hosts, tmp_path, type, keys):
    job.write(rows(50), CAST, destination=to(type, keys)).run()
    before = on_disk(job.path / "lake")
    with pytest.raises(DataError):
        job.write(rows(2000) + "x,k,note\n", CAST, destination=to(type, keys)).run(
            hosts, chunk_bytes=CHUNK_BYTES, scratch=str(tmp_path / "scratch")
        )
    assert on_disk(job.path / "lake") == before
    assert not list(tmp_path.glob("scratch/*"))


def test_a_side_output_shares_a_stage_with_the_main_one(job):
    steps = [{"pour": {"to": to("parquet", ["k"], "side")}}]
    job.write(rows(2000), steps, destination=to("parquet", ["note"])).run(chunk_bytes=CHUNK_BYTES)
    side, main = (pl.read_parquet(job.path / name).select("n", "k", "note").sort("n") for name in ("side", "lake"))
    assert side.equals(main) and len(main) == 2000


def test_a_delta_file_that_the_coordinator_began_is_finished(job):
    """Whole row groups are written as they come, but the last task's rows are too few, and wait."""
    numbers = pl.int_range(420_000, eager=True).alias("n")
    (numbers + 1_000_000).to_frame().write_csv(job.path / "in.csv")
    job.write(None, CAST, destination=to("delta", [])).run(chunk_bytes=800_000)
    (file,) = job.path.glob("lake/*.parquet")
    assert (pl.read_parquet(file)["n"] - 1_000_000).equals(numbers)


def test_a_share_holds_only_its_own_texts(job, monkeypatch):
    """The texts of a batch lie in one buffer, which must not be stored again for each partition."""
    sizes, add = [], assembly.shelves_for_files
    monkeypatch.setattr(
        "brewery.connectors.partitions.writer.shelves_for_files", lambda *args: sizes.append(args[3]) or add(*args)
    )
    text = "k,v\n" + "".join(f"{n % 50},{n:0100}\n" for n in range(5000))
    job.write(text, destination=to("parquet", ["k"])).run()
    assert len(text) / 2 < sizes[0] < 2 * len(text)
