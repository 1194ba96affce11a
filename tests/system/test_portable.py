"""The portable side of `system`, in commands from which Linux's own calls are taken away."""

import inspect
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from brewery.system import linux, portable
from tests.cluster.hosts import until

WITHOUT_LINUX = {**os.environ, "PYTHONPATH": str(Path(__file__).parent / "without_linux"), "BREWERY_PORTABLE": "1"}


def python(code, **options):
    return subprocess.Popen([sys.executable, "-c", code], env=WITHOUT_LINUX, text=True, **options)


def test_both_sides_offer_the_same():
    def offered(side):
        functions = inspect.getmembers(side, inspect.isfunction)
        own = [function for name, function in functions if function.__module__ == side.__name__ and name[0] != "_"]
        return {function.__name__: inspect.signature(function) for function in own}

    assert offered(portable) == offered(linux)


@pytest.mark.parametrize(
    "call", ["usable_cores()", "memory_file('a')", "file_system_of(0)", "exchange('a', 'b')", "memory_bytes([])"]
)
def test_the_guard_stops_the_linux_side(call, tmp_path):
    with python(f"from brewery.system import linux; linux.{call}", stderr=subprocess.PIPE, cwd=tmp_path) as process:
        assert process.stderr.read().splitlines()[-1].startswith(("sitecustomize.LinuxOnly", "AttributeError"))


def test_the_guard_stops_a_fork_with_polars(job):
    job.write("a\n1\n")
    (job.path / "sitecustomize.py").write_text(
        Path(WITHOUT_LINUX["PYTHONPATH"], "sitecustomize.py").read_text()
        + "from brewery.system import system\nsystem.CAN_FORK_WITH_POLARS = True\n"
    )
    done = job.command("run", env={**WITHOUT_LINUX, "PYTHONPATH": str(job.path)})
    assert done.returncode and "LinuxOnly: os.fork" in done.stderr


def test_a_piped_input_is_sorted(job):
    job.write(steps="[sort: {by: a}]", source={"extract": {"table": "-"}})
    done = job.command("run", input="a\nz\ny\n", env=WITHOUT_LINUX)
    assert done.returncode == 0, done.stderr
    assert job.output.read_text() == "a\ny\nz\n"


def test_a_job_is_measured(job):
    done = job.write("a\n1\n").command("bench", "--workers=1", "--runs=1", "--json=bench.json", env=WITHOUT_LINUX)
    assert done.returncode == 0, done.stderr
    (measured,) = json.loads((job.path / "bench.json").read_text())["results"]
    assert measured["peak_bytes"] > 30 << 20


def test_a_temporary_file_is_private_and_does_not_outlive_a_kill(tmp_path):
    code = f"""if True:
        from brewery.system import system
        file, path = system.temporary_file({str(tmp_path)!r})
        print(path, flush=True)
        input()
    """
    with python(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        path = Path(process.stdout.readline().strip())
        assert (path.parent, stat.S_IMODE(path.stat().st_mode)) == (tmp_path, 0o600)
        process.kill()
    until(lambda: not any(tmp_path.iterdir()))
