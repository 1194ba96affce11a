"""Brewers that write their own results, at offsets that the coordinator grants."""

import os
import resource
import signal
import zlib
from base64 import b64encode
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from random import Random

import psutil
import pytest

from brewery.brewer.direct_writes import BLOCK_BYTES, HeldResults
from brewery.coordinator.cluster.choice import open_executor
from brewery.coordinator.run import stages
from brewery.coordinator.run.grants import Grants
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.coordinator.state import checkpoints
from brewery.errors import DataError, OutsideError
from brewery.manifest import load_job
from brewery.ops import work
from brewery.storage.local.drafts import StagedDraft
from brewery.wire.messages import Grant, Result, SharedOutput, Task
from tests.cluster.hosts import ROW_WISE, SHUFFLING, UNSEEN, brewers, rows, until
from tests.cluster.mischief import Act
from tests.cluster.test_resume import counts, files, to

TEXT = rows(200_000)
CHUNK_BYTES = 400_000
NOISE = "n,k,note\n" + "".join(f"{n},k,{b64encode(Random(n).randbytes(900)).decode()}\n" for n in range(1, 14_000, 7))


@pytest.fixture(scope="module")
def host(key):
    with closing(open_executor(0, listen="127.0.0.1:0", key_file=key)) as cluster, brewers(cluster.address, key) as up:
        until(lambda: cluster.brewers == 2)
        yield cluster, psutil.Process(up.pid)


@pytest.fixture
def remote(host):
    return host[0]


@pytest.fixture
def share(monkeypatch):
    """Call it to have even small jobs shared. It returns the sizes that brewers write, as they come."""

    def share():
        sizes, skip = [], StagedDraft.skip
        monkeypatch.setattr(stages, "MIN_SHARED_BYTES", 0)
        monkeypatch.setattr(StagedDraft, "skip", lambda output, size: sizes.append(size) or skip(output, size))
        return sizes

    return share


SCRIPT = "[script: {inputs: [k], outputs: {big: str}, mode: row, code: 'big = k.upper()'}]"
JOBS = {
    "plain": (True, {}),
    "rejects": (True, {"data": rows(200_000, bad_every=4000), "rejects": {"table": "out/rejects.csv"}}),
    "append": (True, to("result.csv", "append")),
    "a byte order mark": (True, to("result.csv", encoding="utf-16")),
    "JSON Lines": (True, to("result.jsonl", type="json")),
    "a union": (True, {"other": TEXT, "steps": "[union: {right: other}]"}),
    "a sort": (True, {"steps": SHUFFLING.replace("k, note", "n")}),
    "an unseen input": (True, {"source": UNSEEN}),
    "a JSON array": (False, to("result.json", type="json")),
    "compressed": (True, {"data": NOISE, **to("result.csv.gz")}),
    "the user's code": (False, {"steps": SCRIPT}),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_bytes_and_counts_are_the_same(job, remote, share, monkeypatch, name):
    is_shared, changes = JOBS[name]
    monkeypatch.chdir(job.path)
    job.write(**{"data": TEXT, "steps": ROW_WISE, **changes})

    def outcome():
        job.output.parent.mkdir(exist_ok=True)
        job.output.write_text("n,k,note,twice\n1,old,row,2")
        return counts(job.run(remote, chunk_bytes=CHUNK_BYTES)), files(job)

    expected, sizes = outcome(), share()
    assert outcome() == expected
    assert sum(sizes) > expected[0].bytes_written / 2 if is_shared else not sizes


@pytest.mark.parametrize("case", ["replace", "append", "few rows in the middle", "killed"])
def test_brewers_write_row_groups(job, host, share, case):
    remote, process = host
    steps = "[cast: {mapping: {n: int}}" + ", filter: {expr: n < 300000 or n > 450000}" * (case[:3] == "few") + "]"
    mode, output = "append" if case == "append" else "replace", job.output.with_suffix(".parquet")
    job.write("n\n" + "".join(f"{n:06}\n" for n in range(650_000)), steps, **to(output.name, mode, type="parquet"))
    sizes, killed = [], []

    def watch(_):
        if case == "killed" and sizes and not killed:
            killed.extend(process.children()[0].children())
            for brewer in killed:
                brewer.kill()

    def outcome():
        output.unlink(missing_ok=True)
        for _ in range(1 + (mode == "append")):
            report = run_job(load_job(job.path), remote, Settings(700_000), watch)
        return counts(report), output.read_bytes()

    expected, sizes = outcome(), share()
    assert outcome() == expected
    assert sum(sizes) > len(expected[1]) / 4


@pytest.mark.parametrize("workers", [2, 4])
def test_local_brewers_write_if_there_are_many(job, share, workers):
    expected, sizes = job.write(TEXT, ROW_WISE).result(), share()
    with closing(open_executor(workers)) as local:
        assert job.result(executor=local, chunk_bytes=CHUNK_BYTES) == expected
    assert bool(sizes) == (workers == 4)


def test_a_brewer_that_cannot_open_the_file_sends_its_bytes(job, remote, share, monkeypatch):
    expected, sizes, real = job.write(TEXT, ROW_WISE).result(), share(), StagedDraft.share
    monkeypatch.setattr(StagedDraft, "share", lambda output: ("/nowhere", real(output)[1]))
    assert job.result(executor=remote, chunk_bytes=CHUNK_BYTES) == expected
    assert not sizes


def test_brewers_that_die_with_kept_results(job, host, share):
    remote, process = host
    expected, sizes, killed = job.write(TEXT, ROW_WISE).result(), share(), []

    def watch(_):
        if sizes and not killed:
            killed.extend(process.children()[0].children())
            for brewer in killed:
                brewer.send_signal(signal.SIGKILL)

    run_job(load_job(job.path), remote, Settings(CHUNK_BYTES), watch)
    assert len(killed) == 2
    assert files(job) == {"result.csv": expected.encode()}


def test_a_late_fault_leaves_the_old_output_and_nothing_else(job, remote, share):
    job.write(TEXT, ROW_WISE).run()
    old, sizes = files(job), share()
    with pytest.raises(DataError, match=r"in\.csv, line 300002, column 'n'"):
        job.write(TEXT + "oops,k1,plain\n", ROW_WISE).run(remote, chunk_bytes=CHUNK_BYTES)
    assert sizes
    assert files(job) == old


@pytest.mark.parametrize("resume", [True, False])
def test_after_an_interrupt(job, remote, share, monkeypatch, resume):
    expected, sizes = job.write(TEXT, ROW_WISE).result(), share()
    monkeypatch.setattr(checkpoints, "INTERVAL_S", 0)

    def watch(_):
        if len(sizes) > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_job(load_job(job.path), remote, Settings(CHUNK_BYTES), watch)
    with open(job.output.with_name(".result.csv.brewery-staging"), "r+b", buffering=0) as late:
        report = job.run(remote, chunk_bytes=CHUNK_BYTES, resume=resume)
        if not resume:  # It may be another job by now, whose output the old one's brewers must not reach.
            late.write(b"late")
    assert files(job) == {"result.csv": expected.encode()}
    assert any("resumed after" in note for note in report.notes) == resume


@pytest.mark.parametrize("again", [b"ab", b"abd"])
def test_a_result_that_differs_the_second_time_fails_the_run(again):
    """A fake executor."""

    def answer(result):
        (future := Future()).set_result(result)
        return future

    second = Result(outputs=[work.Emitted(0, again, 1)])
    first = Result(held_bytes=3, held_checksum=zlib.crc32(b"abc"), claim=lambda _: answer(second))
    tasks, grants = (Task(Act(number=n), n) for n in range(3)), Grants(SharedOutput(0, "", 0, may_vary=True), lambda: 0)
    with pytest.raises(OutsideError, match="gave other bytes the second time"):
        next(grants.in_order(tasks, lambda _: answer(first), lambda: 2, lambda: None))


@pytest.fixture
def held(tmp_path):
    """A brewer that holds a result, the result, and the file."""
    (path := tmp_path / "file").touch()
    result = Result(
        outputs=[work.Emitted(0, os.urandom(size), 1) for size in (5 * BLOCK_BYTES + 7, 9, 2 * BLOCK_BYTES)]
    )
    brewer = HeldResults(SharedOutput(0, str(path), path.stat().st_ino), is_remote=True)
    assert brewer.offer(1, Task(Act(number=0), hold_from=0), replace(result)).held_bytes == 7 * BLOCK_BYTES + 16
    return brewer, result, path


@pytest.mark.parametrize("offset", [0, 1, BLOCK_BYTES - 7, BLOCK_BYTES])
def test_a_brewer_writes_whole_blocks_only(held, offset):
    brewer, result, path = held
    rest = brewer.place(Grant(1, offset))
    with path.open("r+b") as file:
        file.seek(offset)
        for output in rest.outputs:
            file.write(output.data)
            assert not output.placed_bytes or file.tell() % BLOCK_BYTES == output.placed_bytes % BLOCK_BYTES == 0
            file.seek(output.placed_bytes, os.SEEK_CUR)
    assert path.read_bytes()[offset:] == b"".join(output.data for output in result.outputs)
    assert sum(output.placed_bytes for output in rest.outputs) >= 5 * BLOCK_BYTES


def test_a_brewer_that_is_late_writes_nothing(held):
    brewer, result, path = held
    published = path.rename(path.with_name("published"))
    path.touch()
    assert brewer.place(Grant(1, 0)) == result
    assert path.read_bytes() == published.read_bytes() == b""


def test_a_brewer_that_runs_out_of_room_sends_its_bytes(held):
    brewer, result, _ = held
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * BLOCK_BYTES, limits[1]))
    try:
        rest = brewer.place(Grant(1, 0))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rest == result


@pytest.mark.parametrize(
    ("here", "there", "writes"), [("ext4", True, True), ("nfs4", True, False), ("ext4", False, False)]
)
def test_hosts_write_only_on_file_systems_that_are_known_to_allow_it(held, monkeypatch, here, there, writes):
    """The type of the file system is faked."""
    _, result, path = held
    monkeypatch.setattr("brewery.system.system.file_system_of", lambda fd: here)
    brewer = HeldResults(SharedOutput(0, str(path), path.stat().st_ino, there), is_remote=True)
    assert bool(brewer.offer(1, Task(Act(number=0), hold_from=0), result).held_bytes) == writes


def test_results_that_will_never_be_claimed_are_dropped(held):
    brewer, _, _ = held
    brewer.offer(2, Task(Act(number=0), position=1, hold_from=1), Result())
    with pytest.raises(KeyError):
        brewer.place(Grant(1, 0))
