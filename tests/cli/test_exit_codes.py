"""Exit code 0 means that the output was published."""

import os
import socket
import subprocess
import sys

import pytest

ROWS = "k,n\n" + "a,1\n" * 100_000
CRASHES = {
    "raise ImportError('broken')": "exited with code 1",
    "import os; os.kill(os.getpid(), 9)": "was ended by SIGKILL",
    "import os; os._exit(0)": "exited with code 0",
    "import time; time.sleep(1); raise SystemExit": "exited with code 0",
}
PROGRAM = "from brewery import Pot; Pot.from_job('.').brew()"


def with_module(tmp_path, name, code):
    """An environment in which a fake stands in for the module."""
    (tmp_path / f"{name}.py").write_text(code)
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("crash", CRASHES)
def test_a_fork_server_that_dies_at_once_fails_the_run(job, tmp_path, crash):
    done = job.write("k\n1\n").command("run", env=with_module(tmp_path, "polars", crash))
    assert (done.returncode, job.output.exists()) == (1, False)
    assert f"Error: the process that starts brewers {CRASHES[crash]}" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "-m brewery workflow run",
        "-m brewery serve --port 0",
        "-m brewery brewer --connect tcp://127.0.0.1:PORT --key-file key",
        "program.py",
    ],
)
def test_and_every_other_way_of_running(job, tmp_path, arguments):
    job.write("k\n1\n").command("keygen", "key")
    (job.path / "workflow.yaml").write_text("workflow: {name: w, steps: [{name: load, type: job, job: .}]}")
    (job.path / "program.py").write_text(PROGRAM)
    env = with_module(tmp_path, "polars", "import os; os._exit(3)")
    with socket.create_server(("127.0.0.1", 0)) as own:
        command = [sys.executable, *arguments.replace("PORT", str(own.getsockname()[1])).split()]
        done = subprocess.run(command, cwd=job.path, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "starts brewers exited with code 3" in done.stderr) == (1, True), done.stderr


def test_brewers_that_cannot_start_fail_the_run(job, tmp_path):
    env = with_module(tmp_path, "sitecustomize", "import os; os.register_at_fork(after_in_child=lambda: os._exit(4))")
    done = job.write("k\n1\n").command("run", env=env)
    assert (done.returncode, "dying as they start; the last exited with code 4" in done.stderr) == (1, True)


def test_a_library_that_exits_is_no_success(job, tmp_path):
    done = job.write("k\n1\n").command("run", env=with_module(tmp_path, "yaml", "raise SystemExit(0)"))
    assert (done.returncode, "SystemExit" in done.stderr) == (1, True)


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize(("data", "code", "status"), [("k\n1\n", 0, "succeeded"), ('k\n"1\n', 1, "failed")])
def test_unread_messages_change_no_outcome(job, closed_pipe, flags, data, code, status):
    streams = {"capture_output": False, "stdout": closed_pipe, "stderr": closed_pipe}
    done = job.write(data).command("run", *flags, "--on-finish", "echo $BREWERY_STATUS > status", **streams)
    assert (done.returncode, job.output.exists()) == (code, not code)
    assert (job.path / "status").read_text().strip() == status


@pytest.mark.parametrize(("table", "rejects"), [("out/result.csv", "-"), ("-", "bad.csv")])
def test_a_reader_that_stops_is_a_failure_if_a_file_goes_unpublished(job, closed_pipe, table, rejects):
    job.write(ROWS, destination={"load": {"table": table}}, rejects={"table": rejects})
    done = job.command("run", capture_output=False, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (done.returncode, "the program reading it has stopped" in done.stderr) == (1, True)
