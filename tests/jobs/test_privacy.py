"""What a run leaves on disk shows no secret, and no cell to more people than the output does."""

import os
import stat
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from brewery.declarations.secrets import mask

BAD = "k,n\na,1\nb\n"
REJECTS = {"table": "bad.csv"}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "t0ken").mkdir()
    (tmp_path / "t0ken/a.csv").write_text("title\n\n" + BAD + "c,2\n" * 9)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("rejects", [{"rejects": REJECTS}, {}])
@pytest.mark.parametrize(
    ("table", "secret"),
    [
        ("http://SITE/${SECRET:x}/a.csv", "t0ken"),
        ("http://SITE/${SECRET:x}", "t0ken/a.csv?signature=1"),
        ("${SECRET:x}", "http://me:pass@SITE/t0ken/a.csv?signature=1"),
    ],
)
def test_a_secret_in_a_url_shows_nowhere(job, site, table, secret, rejects):
    job.write(source={"extract": {"table": table.replace("SITE", site)}}, **rejects)
    done = job.command("run", "--json", env={**os.environ, "X": secret.replace("SITE", site), "no_proxy": "*"})
    assert done.returncode == (0 if rejects else 1), done.stderr
    assert "***" in ((job.path / "bad.csv").read_text() if rejects else done.stderr)
    stored = b"".join(path.read_bytes() for path in job.path.rglob("*") if path.is_file())
    assert b"t0ken" not in stored + (done.stdout + done.stderr).encode()


def test_a_part_of_a_secret_is_masked_only_in_a_url():
    assert mask("test at http://host/test", ["test#2024"]) == "test at http://host/***"


@pytest.mark.parametrize(
    ("output", "old", "new"),
    [(0o600, None, 0o600), (0o640, 0o666, 0o640), (0o644, 0o600, 0o600), (0o664, 0o664, 0o664)],
)
def test_rejects_are_no_wider_than_the_output(job, output, old, new):
    job.write(BAD, rejects=REJECTS).run()
    job.output.chmod(output)
    rejects = job.path / "bad.csv"
    rejects.chmod(old) if old else rejects.unlink()
    job.run()
    assert (mode_of(job.output), mode_of(rejects)) == (output, new)


def test_rejects_are_no_wider_than_an_sqlite_file(job):
    database = {"type": "sqlite", "connection": {"path": "k.db"}, "load": {"table": "k"}}
    job.write(BAD, destination=database, rejects=REJECTS).run()
    (job.path / "bad.csv").chmod(0o666)
    (job.path / "k.db").chmod(0o640)
    job.run()
    assert mode_of(job.path / "bad.csv") == 0o640


def test_without_an_output_file_rejects_start_private_and_can_be_shared(job):
    job.write(BAD, destination={"load": {"table": os.devnull}}, rejects=REJECTS).run()
    rejects = job.path / "bad.csv"
    assert mode_of(rejects) == 0o600
    rejects.chmod(0o644)
    job.run()
    assert mode_of(rejects) == 0o644


def test_the_history_is_private_whether_new_or_old(job):
    folder = job.write(BAD, rejects=REJECTS).path / ".brewery"
    for _ in range(2):
        assert job.command("run", umask=0).returncode == 0
        assert (mode_of(folder), {mode_of(path) for path in folder.glob("history*")}) == (0o700, {0o600})
        for path in (folder, *folder.glob("history*")):
            path.chmod(0o755 if path.is_dir() else 0o644)
