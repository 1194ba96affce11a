"""Three hosts, as network namespaces. The two with brewers have an empty folder where the job's files lie."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.cluster.hosts import COMMAND, ROW_WISE, SHUFFLING, brewers, rows, running, until

HUB, LEFT, RIGHT = (f"brewery-{name}-{os.getpid()}" for name in ("hub", "left", "right"))


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


@pytest.fixture
def network():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and the ip command")
    with ExitStack() as cleanup:
        for name in (HUB, LEFT, RIGHT):
            try:
                ip(f"netns add {name}")
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make a network namespace: {error.stderr.decode()}")
            cleanup.callback(ip, f"netns del {name}")
        for net, name in enumerate((LEFT, RIGHT)):
            ip(f"-n {HUB} link add v{net} type veth peer name v{net} netns {name}")
            for number, end in enumerate((HUB, name), 1):
                ip(f"-n {end} addr add 10.77.{net}.{number}/24 dev v{net}")
                ip(f"-n {end} link set v{net} up")
        yield


def test_a_killed_brewer_and_a_cut_link_change_no_byte(job, key, network):
    row_wise, shuffled = job.write(rows(200_000), ROW_WISE).result(), job.write(None, SHUFFLING).result()
    flags = ["--workers", 0, "--listen", "tcp://0.0.0.0:7878", "--key-file", key, "--chunk-size", "32KB"]
    coordinator = ["ip", "netns", "exec", HUB, *COMMAND, "run", job.path, *flags]
    hide = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', job.path]  # `ip` gives it mounts of its own.
    with ExitStack() as processes:
        left, right = (
            processes.enter_context(
                brewers(f"10.77.{net}.1:7878", key, prefix=["ip", "netns", "exec", name, *hide], stderr=subprocess.PIPE)
            )
            for net, name in enumerate((LEFT, RIGHT))
        )
        # The run cannot get ahead of the reader of its output.
        job.write(None, ROW_WISE, destination={"load": {"table": "-"}})
        run = processes.enter_context(running(coordinator, stdout=subprocess.PIPE))
        for host in (left, right):
            assert b"Connected.\n" in host.stderr
            assert not os.listdir(f"/proc/{host.pid}/root{job.path}")
        output = run.stdout.read(len(row_wise) // 4)
        psutil.Process(left.pid).children(recursive=True)[-1].kill()
        ip(f"-n {RIGHT} link set v1 down")
        output += run.stdout.read()
        assert run.wait() == 0
        assert output.decode() == row_wise
        assert b"A brewer was ended by SIGKILL; starting another.\n" in left.stderr

        # The host that was cut off comes back, and does the next job alone.
        left.terminate()
        ip(f"-n {RIGHT} link set v1 up")
        job.output.unlink()
        job.write(None, SHUFFLING)
        assert processes.enter_context(running(coordinator)).wait(120) == 0
        assert job.output.read_text() == shuffled


def test_blocks_in_scratch_space_outlive_their_host(job, key, network, tmp_path):
    """The run is stopped while one host is cut off and its brewer is killed, so that this happens in mid-run."""
    lake = {"type": "parquet", "load": {"table": "out/lake", "mode": "replace", "partition_by": ["note"]}}
    job.write(rows(30_000), "[sort: {by: [k]}]", destination=lake).run(chunk_bytes=4096)
    expected = {path: path.read_bytes() for path in job.path.glob("out/lake/*/*")}
    shutil.rmtree(job.path / "out")
    scratch = tmp_path / "scratch"
    flags = ["--workers", 0, "--listen", "tcp://0.0.0.0:7878", "--key-file", key, "--chunk-size", "4096B"]
    coordinator = ["ip", "netns", "exec", HUB, *COMMAND, "run", job.path, *flags, "--scratch", scratch]
    hide = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', job.path]
    with ExitStack() as processes:
        left, right = (
            processes.enter_context(
                brewers(
                    f"10.77.{net}.1:7878", key, 1, prefix=["ip", "netns", "exec", name, *hide], stderr=subprocess.PIPE
                )
            )
            for net, name in enumerate((LEFT, RIGHT))
        )
        ip(f"-n {LEFT} link set v0 down")  # So the first blocks are all from the host that will be lost.
        run = processes.enter_context(running(coordinator, stderr=subprocess.PIPE))
        until(lambda: run.poll() is not None or len(list(scratch.glob("*/*"))) >= 5)
        run.send_signal(signal.SIGSTOP)
        assert run.poll() is None
        ip(f"-n {RIGHT} link set v1 down")
        psutil.Process(right.pid).children(recursive=True)[-1].kill()
        ip(f"-n {LEFT} link set v0 up")
        run.send_signal(signal.SIGCONT)
        assert run.wait(120) == 0, run.stderr.read()
        assert b"Connected.\n" in left.stderr
    assert len(expected) == 4
    assert {path: path.read_bytes() for path in job.path.glob("out/lake/*/*")} == expected
    assert not os.listdir(scratch)
