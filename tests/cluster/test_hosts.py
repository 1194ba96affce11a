"""Real brewers over encrypted TCP, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
import zmq

from brewery.brewer.remote import _CoordinatorConnection
from brewery.coordinator.cluster.choice import open_executor
from brewery.coordinator.cluster.cluster import Cluster
from brewery.coordinator.cluster.dispatcher import Dispatcher
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.errors import DataError, OutsideError
from brewery.manifest import load_job
from brewery.piece import Extent, File, Piece
from brewery.storage.local.store import LOCAL
from brewery.wire import tcp
from brewery.wire.keys import read_key_file
from brewery.wire.shared_files import Prover, sees
from tests.cluster.hosts import ROW_WISE, SHUFFLING, UNSEEN, brewers, every_step, free_address, rows, until
from tests.cluster.mischief import Act, perform


@pytest.fixture(scope="module")
def remote(key):
    with closing(open_executor(0, listen="127.0.0.1:0", key_file=key)) as cluster, brewers(cluster.address, key):
        until(lambda: cluster.brewers == 2)
        yield cluster


@pytest.fixture
def shipments(monkeypatch):
    pieces, shipped = [], Piece.shipped
    monkeypatch.setattr(Piece, "shipped", lambda piece: pieces.append(piece) or shipped(piece))
    return pieces


@every_step
def test_every_step_works_without_a_shared_disk(job, remote, monkeypatch, example):
    monkeypatch.chdir(job.path)
    job.write(example.input, example.steps, other=example.right, source=UNSEEN)
    assert job.result(executor=remote, chunk_bytes=9) == example.output


@pytest.mark.parametrize("steps", [ROW_WISE, SHUFFLING])
@pytest.mark.parametrize("chunk_bytes", [20_000, 2_000_000])
def test_hosts_give_the_local_bytes(job, remote, monkeypatch, steps, chunk_bytes):
    expected = job.write(rows(60_000), steps).result()
    assert job.result(executor=remote, chunk_bytes=chunk_bytes) == expected
    monkeypatch.chdir(job.path)
    assert job.write(None, steps, source=UNSEEN).result(executor=remote, chunk_bytes=chunk_bytes) == expected


def test_a_brewer_that_sees_the_file_reads_it(job, remote, shipments):
    job.write(rows(5000), ROW_WISE).run(remote, chunk_bytes=5000)
    assert not shipments


def test_another_file_of_the_same_path_size_and_time_is_not_read(job, remote, key, monkeypatch, shipments):
    text = rows(20_000)
    expected = job.write(text, ROW_WISE).result()
    decoy = key.parent / "in.csv"
    decoy.write_text(text.replace("\n10001,", "\n10002,"))
    shutil.copystat(job.path / "in.csv", decoy)
    monkeypatch.chdir(job.path)
    assert job.write(None, ROW_WISE, source=UNSEEN).result(executor=remote) == expected
    assert shipments


def test_proofs(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"a" * 100_000)
    status = path.stat()

    def proof(version):
        return Prover().proof(Act(number=0, parts=[Extent(File(LOCAL, str(path), 100_000, version), 0, 1)]))

    assert proof(None) is None
    given = proof(LOCAL.version(str(path)))
    assert sees(given)
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"a" * 2000 + b"b" + b"a" * 97_999)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not sees(given)
    path.unlink()
    os.mkfifo(path)
    assert not sees(given)


def test_errors_name_the_same_line(job, remote):
    job.write(rows(3000) + "oops,k1,plain\n", ROW_WISE)
    with pytest.raises(DataError, match=r"in\.csv, line 4502, column 'n'"):
        job.run(remote, chunk_bytes=999)


def test_a_file_that_cannot_be_shipped_fails_its_run_alone(job, remote, monkeypatch):
    monkeypatch.chdir(job.path)
    job.write(rows(50_000), ROW_WISE, source=UNSEEN)
    with pytest.raises(DataError, match="changed during the run"):
        run_job(load_job(job.path), remote, Settings(9000), lambda _: os.truncate("in.csv", 10))
    perform(remote)


@pytest.mark.parametrize("deed", ["die", "freeze"])
def test_a_dead_brewer_is_replaced(remote, tmp_path, deed):
    perform(remote, deed, once=tmp_path / "done")
    until(lambda: remote.brewers == 2)


def test_a_task_that_keeps_killing_fails(remote):
    with pytest.raises(OutsideError, match="gave up on act 7: brewers keep dying"):
        perform(remote, "die")
    perform(remote)


def test_heartbeats_tell_a_busy_brewer_from_a_frozen_host(key, monkeypatch):
    monkeypatch.setattr(tcp, "SILENCE_S", 1.5)
    with (
        closing(open_executor(0, listen="127.0.0.1:0", key_file=key)) as cluster,
        brewers(cluster.address, key, 1) as host,
    ):
        assert len(set(perform(cluster, "hold the lock"))) == 1
        family = psutil.Process(host.pid).children(recursive=True)
        try:
            for process in family:
                process.suspend()
                until(lambda process=process: process.status() == psutil.STATUS_STOPPED)
            until(lambda: cluster.brewers == 0)
        finally:
            for process in reversed(family):
                process.resume()
        perform(cluster)


def test_brewers_join_and_leave_in_mid_run(job, listener, key):
    expected = job.write(rows(30_000), ROW_WISE).result()
    waits = set()
    with brewers(listener.address, key, 1) as first, ExitStack() as later:

        def watch(progress):
            waits.add(progress.waiting_for)
            if progress.rows_read > 5000 and first.poll() is None:
                first.send_signal(signal.SIGTERM)
                first.wait()
                later.enter_context(brewers(listener.address, key))

        run_job(load_job(job.path), listener, Settings(9000), watch)
        assert first.returncode == 130
    assert job.output.read_text() == expected
    assert waits == {None, f"a brewer to connect to {listener.address}"}


def test_brewers_start_first_and_stay_for_the_next_job(job, key):
    expected, address = job.write(rows(3000), SHUFFLING).result(), free_address()
    with brewers(address, key, stderr=subprocess.PIPE, text=True) as host:
        assert host.stderr.readline() == f"Waiting for a coordinator at {address}.\n"
        for workers in (0, 0, 1):
            job.output.unlink()
            done = job.command("run", "--workers", workers, "--listen", address, "--key-file", key)
            assert done.returncode == 0, done.stderr
            assert job.output.read_text() == expected
        assert host.poll() is None


def test_with_no_brewer_the_run_gives_up(job, key):
    listen = tcp.Address("127.0.0.1", 0), read_key_file(key)
    with (
        closing(Cluster(0, listen=listen, dispatcher=Dispatcher(patience_s=0.2))) as cluster,
        pytest.raises(OutsideError, match=f"after waiting 0.2 seconds for a brewer to connect to {cluster.address}"),
    ):
        job.write(rows(10)).run(cluster)
    assert not job.output.parent.exists()


def test_a_tunnel_may_hang_up_all_through_a_long_task(key):
    context = zmq.Context()
    with socket.create_server(("127.0.0.1", 0)) as tunnel:
        tunnel.settimeout(10)
        dealer = context.socket(zmq.DEALER)
        dealer.reconnect_ivl = 1
        connection = _CoordinatorConnection(dealer, tcp.Address(*tunnel.getsockname()), read_key_file(key))
        for _ in range(1100):  # Each makes two events, and by default 2,000 may wait.
            tunnel.accept()[0].close()
    assert not connection.is_secured()
    connection.close()
    context.destroy()


def test_a_tunnel_may_start_first_and_carries_nothing_legible(job, listener, key, monkeypatch):
    carried = bytearray()

    def copy(source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                carried.extend(data)
                target.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as tunnel, brewers(f"127.0.0.1:{tunnel.getsockname()[1]}", key, 1):
        tunnel.settimeout(60)
        for _ in range(10):
            tunnel.accept()[0].close()
        while not listener.brewers:  # The first may be the brewer's probe.
            tunnel.settimeout(0.1)
            with suppress(TimeoutError):
                ends = tunnel.accept()[0], socket.create_connection(listener.address)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()
        monkeypatch.chdir(job.path)
        text = "word\n" + "confidential\n" * 1000
        assert job.write(text, source=UNSEEN).result(executor=listener) == text
    assert len(carried) > 2 * len(text)
    assert b"confidential" not in carried
