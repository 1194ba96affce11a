"""The real command."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from brewery.workflow.history.reader import History

SERVE = [sys.executable, "-m", "brewery", "serve", "--workers", "1"]


@contextmanager
def serving(project, *flags, **variables):
    command = [*SERVE, "--workspace", project.root, "--port", "0", *flags]
    variables = {**os.environ, "BREWERY_TOKEN": "", **variables}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@pytest.mark.parametrize(("given", "stop"), [("", signal.SIGINT), ("a-given-token", signal.SIGTERM)])
def test_the_token_stays_out_of_logs_and_scripts_and_stopping_cancels(project, given, stop):
    project.workflow("a", 'echo "[$BREWERY_TOKEN]"; sleep 50')
    history = History(project.root)
    with serving(project, BREWERY_TOKEN=given) as (process, link):
        address, _, made = link.partition("#token=")
        assert (len(made) >= 40) == (not given)
        headers = {"Authorization": f"Bearer {given or made}"}
        assert httpx.get(f"{address}api/runs", trust_env=False).status_code == 401
        assert httpx.post(f"{address}api/workflows/a/runs", headers=headers, trust_env=False).status_code == 202
        assert [line.text for line in project.until(lambda: history.logs(1))] == ["[]"]
        process.send_signal(stop)
        messages = process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert (given or made) not in messages and "Traceback" not in messages
    assert history.run(1).state == "cancelled"


def test_the_next_start_names_a_run_that_a_kill_has_cut_short(project):
    project.workflow("a", "echo begun; sleep 50", trigger={"type": "file", "path": "../in/*", "debounce": 0})
    project.write("in/x", "")
    history = History(project.root)
    with serving(project) as (process, _):
        project.until(lambda: history.logs(1))
        process.kill()
    project.until(lambda: history.run(1).state == "interrupted")
    with serving(project) as (process, link):
        assert httpx.get(f"{link.partition('#')[0]}api/health", trust_env=False, timeout=60).status_code == 200
        process.terminate()
        assert "Run 1 of 'a' (file) was interrupted" in process.communicate(timeout=60)[1]
    assert len(history.runs()) == 1


def test_open_hands_the_browser_a_private_file(project):
    project.write("browser", f'#!/bin/sh\necho "$1" > {project.root}/opened\n')
    (project.root / "browser").chmod(0o755)
    opened = project.root / "opened"
    with serving(project, "--open", BROWSER=str(project.root / "browser")) as (_, link):
        page = Path(urlsplit(project.until(lambda: opened.exists() and opened.read_text().strip())).path)
        assert page.stat().st_mode & 0o077 == 0
        assert re.search('url=(.*?)"', page.read_text())[1] == link
    assert not page.exists()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "Address already in use"),
        ({"BREWERY_TOKEN": "é"}, "ASCII"),
        ({"BREWERY_HISTORY": "off"}, "needs the history"),
    ],
)
def test_it_says_why_it_cannot_start(project, variables, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*SERVE, "--port", str(taken.getsockname()[1])]
        done = subprocess.run(
            command, cwd=project.root, env={**os.environ, **variables}, capture_output=True, text=True
        )
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
