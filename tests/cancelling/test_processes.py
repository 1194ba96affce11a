"""Brewers and scripts do not go on with work that nobody waits for."""

import signal
import threading
from contextlib import closing

import psutil
import pytest

from brewery.coordinator.cluster.choice import open_executor
from brewery.coordinator.cluster.cluster import Cluster
from brewery.wire.keys import create_key_file
from tests.cluster.hosts import brewers
from tests.jobs.test_failures import is_gone
from tests.workflow.test_network import sshd  # noqa: F401


def slow_script(flow):
    code = f"if a == '1':\n    np.save({str(flow.path / 'busy')!r}, 1)\n    while True:\n        pass\nb = a"
    return [{"script": {"mode": "row", "inputs": ["a"], "outputs": {"b": "str"}, "code": code}}]


@pytest.fixture
def cluster(request, tmp_path, cleanup):
    """One brewer, so that the next job needs the one that was busy."""
    if getattr(request, "param", "local") == "local":
        return cleanup.enter_context(closing(Cluster(1)))
    if request.param == "dask":
        from tests.cluster.test_dask import DaskExecutor, local_cluster

        address = cleanup.enter_context(local_cluster(1, threads=1)).scheduler_address
        return cleanup.enter_context(closing(DaskExecutor(address)))
    create_key_file(key := tmp_path / "key")
    listener = cleanup.enter_context(closing(open_executor(0, listen="tcp://127.0.0.1:0", key_file=key)))
    cleanup.enter_context(brewers(listener.address, key, 1))
    return listener


@pytest.mark.parametrize("cluster", ["local", "remote", "dask"], indirect=True)
def test_a_cancel_frees_the_brewer(flow, cancel, job_step):
    cancel(job_step(steps=slow_script(flow)), (flow.path / "busy.npy").exists)
    assert flow.write({"next": job_step()}).run() == {"next": "succeeded"}


def test_a_cancel_frees_a_brewer_that_waits_for_a_bucket(flow, cancel, job_step, s3, cleanup):
    s3.put("a.csv", "a\n" + ("x" * 999 + "\n") * 9000)
    is_asked, is_over = threading.Event(), threading.Event()
    cleanup.callback(is_over.set)

    def hold_later_pieces(request):
        if request.range and request.range[0] > 3 << 20:
            is_asked.set()
            is_over.wait(600)

    s3.rule = hold_later_pieces
    cancel(job_step(s3.source("a.csv")), is_asked.is_set)
    assert flow.write({"next": job_step()}).run() == {"next": "succeeded"}


def test_a_cancel_ends_a_command_over_ssh(flow, cancel, sshd):  # noqa: F811
    command = f"echo $$ > {flow.path}/new; mv {flow.path}/new {flow.path}/pid; exec sleep 600"
    cancel({"ssh": {**sshd, "command": command, "timeout": 600}}, (flow.path / "pid").exists)
    flow.wait_until(lambda: not psutil.pid_exists(int(flow.read("pid"))))


SCRIPTS = {
    # Job control gives each child a process group of its own, and the subshell leaves an orphan.
    "bash": "set -m; trap '' TERM; sleep 600 & a=$!; b=$(sleep 600 >/dev/null & echo $!); echo pids $$ $a $b; wait",
    "python": {
        "script": "import os, subprocess\nchild = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "print('pids', os.getpid(), child.pid)\nchild.wait()"
    },
}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("action", SCRIPTS)
def test_a_script_and_its_children_end_with_the_run(flow, action, number):
    params = {"command": SCRIPTS[action]} if action == "bash" else SCRIPTS[action]
    flow.write({"only": {action: {**params, "timeout": 600}}})
    with flow.start("workflow", "run", flow.file) as run:
        flow.wait_until(lambda: any(line.text.startswith("pids") for line in flow.history.logs(1, None)))
        (line,) = (line.text for line in flow.history.logs(1, None) if line.text.startswith("pids"))
        processes = [psutil.Process(int(pid)) for pid in line.split()[1:]]
        run.send_signal(number)
        run.communicate(timeout=90)
    flow.wait_until(lambda: all(map(is_gone, processes)))


def test_a_command_over_ssh_ends_with_a_run_that_is_killed(flow, sshd):  # noqa: F811
    flow.write({"only": {"ssh": {**sshd, "command": "sleep 600 & echo $$ $!; wait", "timeout": 600}}})
    with flow.start("workflow", "run", flow.file) as run:
        try:
            flow.wait_until(lambda: flow.history.logs(1))
            processes = [psutil.Process(int(pid)) for pid in flow.history.logs(1)[0].text.split()]
        finally:
            run.kill()
    flow.wait_until(lambda: all(map(is_gone, processes)))


def test_what_a_command_over_ssh_leaves_in_the_background_lives_on(flow, sshd):  # noqa: F811
    waiter = f"cd {flow.path}; until [ -e go ]; do sleep 0.02; done; touch lived"
    assert flow.act("ssh", {**sshd, "command": f"({waiter}) >/dev/null 2>&1 &"}).state == "succeeded"
    flow.put("go", "")
    flow.wait_until((flow.path / "lived").exists)


def test_scripts_and_brewers_end_with_a_server_that_is_killed(flow):
    flow.write(
        {"only": {"bash": {"command": "touch began; sleep 600", "timeout": 600}}},
        trigger={"type": "file", "path": "workflow.yaml", "debounce": 0},
    )
    with flow.start("serve", "--port", 0, "--workers", 1) as server:
        try:
            flow.wait_until((flow.path / "began").exists)
            processes = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.kill()
    flow.wait_until(lambda: all(map(is_gone, processes)))
    assert [run.state for run in flow.history.runs()] == ["interrupted"]
