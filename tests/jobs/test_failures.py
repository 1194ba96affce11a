"""Whatever ends a run, the old output stays whole and nothing is left running."""

import os
import resource
import signal
import subprocess
import time

import psutil
import pytest

from brewery import native
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.errors import DataError, OutsideError
from brewery.manifest import load_job
from brewery.schema import MAX_COLUMNS

OLD = "k,n\nold,0\n"
ROWS = "k,n\n" + "".join(f"k{n},{n}\n" for n in range(60_000))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("number", "mode", "code"),
    [(signal.SIGINT, "replace", 130), (signal.SIGTERM, "append", 130), (signal.SIGKILL, "append", -9)],
)
def test_a_signal_leaves_the_old_output_and_no_brewer(job, number, mode, code):
    load = {"load": {"table": "out/result.csv", "mode": mode}}
    job.write(source={"extract": {"table": "-"}}, destination=load)
    job.output.parent.mkdir()
    job.output.write_text(OLD)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with job.start("run", "--workers", 2, "--chunk-size", "16KB", **pipes) as run:
        # That is more than is read ahead to find the table. The pipe stays open, so the run cannot end.
        run.stdin.write(ROWS + "k,1\n" * 200_000)
        run.stdin.flush()
        until(lambda: any(path.stat().st_size > 1000 for path in job.output.parent.iterdir()))
        brewers = psutil.Process(run.pid).children(recursive=True)
        (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)  # Ctrl-C reaches the whole group.
        assert run.wait(60) == code
        assert len(brewers) >= 2
        until(lambda: all(map(is_gone, brewers)))
        assert run.stderr.read() == ("" if number == signal.SIGKILL else "Interrupted.\n")
    assert job.output.read_text() == OLD

    job.write(OLD, destination=load).run()
    assert list(job.output.parent.iterdir()) == [job.output]


@pytest.mark.parametrize("change", ["grow", "shrink", "overwrite", "backdate", "remove"])
def test_an_input_that_changes_is_an_error(job, cluster, change):
    path = job.write(ROWS).path / "in.csv"
    os.utime(path, (0, 0))
    texts = {"grow": ROWS + "k,1\n", "shrink": ROWS[:99], "overwrite": ROWS.upper()}
    pending = [lambda: path.write_text(texts[change]) if change in texts else path.unlink()]
    if change == "backdate":
        pending = [lambda: (path.write_text(ROWS.upper()), os.utime(path, (0, 0)))]

    with pytest.raises(DataError, match=r"in\.csv: the file (changed|was removed) during the run"):
        run_job(load_job(job.path), cluster, Settings(20_000), lambda _: pending and pending.pop()())
    assert not job.output.exists()


@pytest.mark.parametrize("atomic", [True, False])
def test_two_runs_appending_at_once_lose_nothing(job, atomic):
    job.write(ROWS, destination={"load": {"table": "out/result.csv", "mode": "append", "atomic": atomic}})
    runs = [job.start("run", "--workers", 1, "--chunk-size", "8KB", stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert job.output.read_text() == ROWS + ROWS.removeprefix("k,n\n")


def test_a_full_device_is_no_traceback(job):
    with pytest.raises(OutsideError, match="the disk is full"):
        job.write(ROWS, destination={"load": {"table": "/dev/full"}}).run()


def test_spilling_leaves_no_file(job, tmp_path):
    (spill := tmp_path / "spill").mkdir()
    job.write(ROWS, "- sort: {by: k}")
    done = job.command("run", "--memory", "1KB", env={**os.environ, "TMPDIR": str(spill)})
    assert "Spilled" in done.stderr
    assert list(spill.iterdir()) == []


def unclosed_quote(job):
    with open(job.write('k,n\na,1\nb,"open\n').path / "in.csv", "r+b") as file:
        file.truncate(16 * native.MAX_RECORD_BYTES)  # A hole, which takes no space.


def many_aliases(job):
    levels = [f"- &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12)]
    (job.write("k\n").path / "transformations.yaml").write_text("\n".join(["steps:", "- &a0 [x]", *levels]))


def steps_of(text):
    return lambda job: (job.write("k\n").path / "transformations.yaml").write_text(text)


def distinct_rows(step):
    return lambda job: job.write(ROWS, step, other=ROWS)


LIMITS = {
    "record": (unclosed_quote, "line 3: the record is longer than 64 MB"),
    "header": (lambda job: job.write("k" * (5 << 20) + "\n"), "4 MB"),
    "columns": (lambda job: job.write(",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)) + "\n"), "50,000"),
    "pivot": (
        distinct_rows("- calculate: {column: i, expr: '1'}\n- pivot: {index: i, column: k, values: n}"),
        "50,000",
    ),
    "transpose": (distinct_rows("- transpose: {}"), "50,000"),
    "cross join": (distinct_rows("- join: {right: other, how: cross}"), "10,000,000"),
    "manifest size": (steps_of("# " + "x" * (2 << 20)), "1 MiB"),
    "nesting": (steps_of("steps: " + "[" * 60 + "]" * 60), "50 deep"),
    "aliases": (many_aliases, "100,000"),
    "expression depth": (steps_of(f"steps:\n- filter: {{expr: {'not ' * 5000}k}}"), "deep"),
    "expression length": (steps_of(f"steps:\n- filter: {{expr: 'k in [{'1,' * 30_000}]'}}"), "50,000"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_past_a_limit_the_run_is_refused_under_a_memory_cap(job, name):
    prepare, words = LIMITS[name]
    prepare(job)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = job.command("run", "--workers", 2, preexec_fn=cap)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr[:999]
    assert len(done.stderr) < 1000


@pytest.mark.parametrize(("limit", "code"), [(100_000, 1), (10_000_000, 0)])
def test_a_limit_on_file_size_is_a_full_disk(job, limit, code):
    job.write(OLD).run()
    done = job.write(ROWS).command("run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert (done.returncode, "Traceback" in done.stderr) == (code, False)
    assert (job.output.read_text(), os.listdir(job.output.parent)) == (OLD if code else ROWS, ["result.csv"])
