"""Failures among the brewers of one host."""

import gzip
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module

import psutil
import pytest
import zmq

from brewery.coordinator.cluster.cluster import Cluster
from brewery.coordinator.cluster.dispatcher import Dispatcher
from brewery.errors import OutsideError
from brewery.wire.messages import Instruction, Program, Task
from tests.cluster.hosts import COMMAND, ENVIRONMENT, ROW_WISE, rows, running, until
from tests.cluster.mischief import Act, perform


@pytest.mark.parametrize("deed", ["die", "exit", "freeze", "hang", "kill the fork server"])
def test_a_lost_brewers_tasks_go_to_another(deed, tmp_path):
    with closing(Cluster(2, dispatcher=Dispatcher(min_lease_s=1))) as cluster:
        perform(cluster, deed, once=tmp_path / "done")
        assert (tmp_path / "done").exists()
        until(lambda: cluster.brewers_ready == 2)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("deed, death", [("die", "was ended by SIGKILL"), ("exit", "exited with code 7")])
def test_a_task_that_keeps_killing_fails_its_run_alone(workers, deed, death):
    with closing(Cluster(workers)) as cluster:
        with pytest.raises(OutsideError, match=f"gave up on act 7: brewers keep dying on it; the last {death}"):
            perform(cluster, deed)
        perform(cluster)


def test_the_failure_names_the_range(job):
    (job.path / "deadly.py").write_text(
        "import os\ndef step(frame):\n    return os._exit(1) if '3900' in frame['n'] else frame\n"
    )
    last = "".join(f"{n}\n" for n in range(1000, 5000))
    job.write("n\n" + "0000\n" * 100_000 + last, "[call: {function: 'deadly:step'}]")
    done = job.command("run", "--chunk-size", 10_000)
    assert done.returncode == 1
    assert "gave up on in.csv, bytes 510,002 to 520,002" in done.stderr
    assert not job.output.parent.exists()


def test_runs_share_a_cluster_while_brewers_die(tmp_path):
    with closing(Cluster(2)) as cluster, ThreadPoolExecutor(2) as threads:
        runs = [threads.submit(perform, cluster, "die", tmp_path / str(n), 200) for n in range(2)]
        assert [len(run.result()) for run in runs] == [200, 200]


def test_brewers_follow_the_import_path(cluster, tmp_path, monkeypatch):
    for name in ("late_op", "lost_op"):
        (tmp_path / f"{name}.py").write_text(
            "from brewery.ops.shuffle.flow import Renumber\nclass Op(Renumber): pass\n"
        )
    monkeypatch.syspath_prepend(tmp_path)
    late, lost = (Program([Instruction(import_module(name).Op(), None)]) for name in ("late_op", "lost_op"))
    (tmp_path / "lost_op.py").unlink()
    with cluster.stage(late) as submit:
        assert submit(Task(Act(number=1))).result().error is None
    with cluster.stage(lost) as submit:
        error = submit(Task(Act(number=1))).result().error
    assert isinstance(error, OutsideError)
    assert "cannot load the job's code: ModuleNotFoundError: No module named 'lost_op'" in error.message


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "fork_server"])
def test_the_socket_is_private_and_nothing_outlives_the_run(job, ending, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    job.write(rows(50_000), ROW_WISE, destination={"load": {"table": "-"}})
    with running([*COMMAND, "run", job.path], env={**ENVIRONMENT, "TMPDIR": temporary}, stdout=subprocess.PIPE) as run:
        run.stdout.read(1)
        sockets = [each.laddr for each in psutil.Process(run.pid).net_connections("unix") if each.laddr]
        folder = os.path.dirname(sockets[0])
        assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
        assert not psutil.Process(run.pid).net_connections("inet")
        family = psutil.Process(run.pid).children(recursive=True)
        if ending == "fork_server":
            family[0].kill()
        elif ending:
            run.send_signal(ending)
        run.stdout.read()
        assert run.wait() == {None: 0, "fork_server": 0, signal.SIGKILL: -9}.get(ending, 130)

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(is_gone, family)) and not os.path.exists(folder))
    until(lambda: not any(temporary.iterdir()))


def test_a_local_run_loads_nothing_for_other_hosts(job):
    job.write(rows(10), ROW_WISE)
    script = "import sys; from brewery.cli import invoke; assert not invoke(['run']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=job.path, capture_output=True, text=True, check=True)
    unwanted = {
        "zmq.auth",
        "distributed",
        "brewery.wire.tcp",
        "brewery.wire.keys",
        "brewery.wire.shared_files",
        "brewery.wire.versions",
    }
    assert not unwanted & set(done.stdout.split())


def test_the_rows_of_a_stream_reach_brewers_through_shared_memory(job, monkeypatch):
    text = "n,name\n" + "".join(f"{n},name {n}\n" for n in range(200_000))
    (job.path / "in.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    sizes, send = [], zmq.Socket.send
    monkeypatch.setattr(
        zmq.Socket, "send", lambda self, data, *a, **k: sizes.append(len(data)) or send(self, data, *a, **k)
    )
    assert job.write(source={"extract": {"table": "in.csv.gz"}}).result(chunk_bytes=600_000) == text
    assert 0 < sum(sizes) < len(text) / 10
