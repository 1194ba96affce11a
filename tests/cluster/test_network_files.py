"""A real network file system: sshfs, with a mount and so a cache for each brewer. Needs root, sshfs and `unshare`."""

import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from brewery.connectors.partitions import assembly
from brewery.coordinator.run import stages
from brewery.storage.local.drafts import StagedDraft
from brewery.storage.scratch.folder import FolderSpace
from tests.cluster.hosts import ROW_WISE, SHUFFLING, brewers, rows, running, until

SERVER = "/usr/lib/openssh/sftp-server"
pytestmark = pytest.mark.skipif(
    os.geteuid() or not (shutil.which("sshfs") and os.path.exists(SERVER) and os.path.exists("/dev/fuse")),
    reason="needs root, FUSE, sshfs and OpenSSH's sftp-server",
)


@contextmanager
def mounted(export, path, prefix=()):
    """sshfs talks to a server of its own over pipes. Yields the process of sshfs."""
    (requests, asking), (answers, answering) = os.pipe(), os.pipe()
    command = [*prefix, "sshfs", "-f", "-o", "passive", f":{export}", path]
    with (
        running([SERVER], stdin=requests, stdout=answering),
        running(command, stdin=answers, stdout=asking) as sshfs,
    ):
        for fd in (requests, asking, answers, answering):
            os.close(fd)
        until(lambda: sshfs.poll() is not None or os.path.exists(f"/proc/{sshfs.pid}/root{path}/is-mounted"))
        if sshfs.poll() is not None:
            pytest.skip("cannot mount with FUSE here")
        try:
            yield sshfs
        finally:
            sshfs.terminate()
            sshfs.wait()


@pytest.mark.parametrize("steps", [ROW_WISE, SHUFFLING.replace("k, note", "n")])
def test_hosts_share_an_output_and_scratch_space(job, listener, key, tmp_path, monkeypatch, steps):
    expected = job.write(rows(200_000), steps).result()
    export, shared, placed, skip = tmp_path / "export", tmp_path / "shared", [], StagedDraft.skip
    export.mkdir(), shared.mkdir(), (export / "is-mounted").touch()
    monkeypatch.setattr(stages, "MIN_SHARED_BYTES", 0)
    monkeypatch.setattr(StagedDraft, "skip", lambda draft, size: placed.append(size) or skip(draft, size))
    job.write(None, steps, destination={"load": {"table": str(shared / "result.csv"), "mode": "replace"}})
    with ExitStack() as hosts:
        for _ in range(3):
            sshfs = hosts.enter_context(mounted(export, shared, ["unshare", "--mount"]))
            hosts.enter_context(brewers(listener.address, key, 1, prefix=["nsenter", "--mount", "--target", sshfs.pid]))
        hosts.enter_context(mounted(export, shared))
        until(lambda: listener.brewers == 3)
        report = job.run(listener, chunk_bytes=400_000, scratch=str(shared / "scratch"))
        assert (shared / "result.csv").read_text() == expected
    assert (export / "result.csv").read_text() == expected
    assert sum(placed) > len(expected) / 2
    assert not any("scratch" in note for note in report.notes)
    assert {path.name for path in export.rglob("*")} <= {"is-mounted", "result.csv", "scratch"}


def test_hosts_write_the_files_of_partitions(job, listener, key, tmp_path, monkeypatch):
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def to(folder):
        return {"type": "parquet", "load": {"table": str(folder), "mode": "replace", "partition_by": ["note"]}}

    job.write(rows(20_000), destination=to(tmp_path / "expected")).run(chunk_bytes=40_000)
    export, shared, moved, move = tmp_path / "export", tmp_path / "shared", [], FolderSpace.move
    export.mkdir(), shared.mkdir(), (export / "is-mounted").touch()
    monkeypatch.setattr(assembly, "MIN_BYTES", 0)
    monkeypatch.setattr(assembly, "MAX_FILES", 1)
    monkeypatch.setattr(FolderSpace, "move", lambda *arguments: moved.append(move(*arguments)) or moved[-1])
    job.write(destination=to(shared / "lake"))
    with ExitStack() as hosts:
        for _ in range(2):
            sshfs = hosts.enter_context(mounted(export, shared, ["unshare", "--mount"]))
            hosts.enter_context(brewers(listener.address, key, 1, prefix=["nsenter", "--mount", "--target", sshfs.pid]))
        hosts.enter_context(mounted(export, shared))
        until(lambda: listener.brewers == 2)
        job.run(listener, chunk_bytes=40_000, scratch=str(shared / "scratch"))
    assert files(export / "lake") == files(tmp_path / "expected")
    assert moved == [True] * 4
    assert sorted(os.listdir(export)) == ["is-mounted", "lake", "scratch"]
