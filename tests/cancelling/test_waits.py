"""A cancel or a time limit ends a wait for a web server, a bucket, a mail server, SSH, a pipe or another run."""

import os
import socketserver
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from brewery.server import previews
from brewery.storage.local.staging import Staging


@pytest.mark.parametrize("use", ["webhook", "https", "email", "ssh", "url", "web_api"])
def test_a_server_that_never_answers(use, relay, cancel, job_step, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    silent = relay()
    login = {"host": "127.0.0.1", "port": silent.port, "username": "me", "password": "none"}
    steps = {
        "webhook": {"webhook": {"url": silent.url, "timeout": 600}},
        "https": {"webhook": {"url": silent.url.replace("http", "https"), "timeout": 600}},
        "email": {"email": {"to": "a@b.test", "smtp_host": "127.0.0.1", "smtp_port": silent.port, "timeout": 600}},
        "ssh": {"ssh": {**login, "command": "true", "timeout": 600}},
        "url": job_step({"type": "csv", "extract": {"table": f"{silent.url}/a.csv"}}),
        "web_api": job_step(
            {"type": "web_api", "connection": {"base_url": silent.url}, "extract": {"table": "/a"}}, name="api"
        ),
    }
    cancel(steps[use], silent.is_silent.is_set)


def test_a_mail_server_that_falls_silent(relay, cancel, cleanup):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            self.rfile.readline()

    server = cleanup.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Greeter))
    threading.Thread(target=server.handle_request, daemon=True).start()
    silent = relay(f"smtp://127.0.0.1:{server.server_address[1]}", b"ehlo")
    mail = {"to": "a@b.test", "smtp_host": "127.0.0.1", "smtp_port": silent.port, "timeout": 600}
    cancel({"email": mail}, silent.is_silent.is_set)


def test_a_bucket_that_is_silent(s3, relay, cancel, job_step):
    silent = relay()
    cancel(job_step(s3.source("a.csv", endpoint=silent.url)), silent.is_silent.is_set)


def test_a_commit_that_gets_no_answer_is_not_called_cancelled(s3, relay, cancel, job_step):
    silent = relay(s3.direct["endpoint"], b"PUT ")
    step = job_step(destination=s3.destination("a.csv", endpoint=silent.url))
    assert "may still take effect" in cancel(step, silent.is_silent.is_set, "failed").error


def test_a_file_that_another_run_is_writing(flow, cancel, job_step, caplog):
    step = job_step()
    (other := Staging(flow.path / "job/out.csv", "out.csv")).acquire()
    try:
        cancel(step, lambda: "Waiting for another run" in caplog.text)
    finally:
        other.release()


def test_previews_of_a_silent_database_end_and_hold_up_no_other(project, relay, monkeypatch):
    silent = [relay() for _ in range(2)]
    project.job("a\n1\n")
    for number, each in enumerate(silent):
        project.job("", folder=f"slow{number}")
        source = {"type": "postgresql", "connection": {"port": each.port}, "extract": {"table": "t"}}
        project.write(f"slow{number}/sources.yaml", {"sources": {"a": source}})
    project.serve()

    def preview(job):
        return project.http.post("/api/jobs/preview", json={"job": job})

    monkeypatch.setattr(previews, "TIMEOUT_S", 1)
    assert "took more than 1 s" in preview("slow0").text
    monkeypatch.setattr(previews, "TIMEOUT_S", 600)
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(preview, "slow1") for _ in range(previews.MAX_FOR_A_JOB + 1)]
        try:
            project.until(lambda: any(each.done() for each in waiting))
            assert preview("job").status_code == 200
        finally:
            silent[1].close()
    assert sum("other previews are running" in each.result().text for each in waiting) == 1


@pytest.mark.parametrize("has_other_end", [False, True])
@pytest.mark.parametrize("end", ["source", "destination"])
def test_a_named_pipe_whose_other_end_is_absent_or_idle(flow, cancel, job_step, cleanup, end, has_other_end):
    os.mkfifo(pipe := flow.path / "pipe.csv")
    if has_other_end:
        cleanup.callback(os.close, os.open(pipe, os.O_RDWR))
    step = job_step(**{end: {"type": "csv", "extract" if end == "source" else "load": {"table": str(pipe)}}})
    flow.put("job/in.csv", "a\n" + "1\n" * 200_000)
    waiter = "_wait_for" if has_other_end else "_open_pipe"
    cancel(step, lambda: any(frame.f_code.co_name == waiter for frame in sys._current_frames().values()))
