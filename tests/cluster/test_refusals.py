"""Wrong keys, other versions, malformed messages and mistaken flags. The ill-behaved peers here are fakes."""

import json
import pickle
import stat
import subprocess

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from brewery.errors import OutsideError
from brewery.wire import tcp
from brewery.wire.keys import create_key_file, read_key_file
from brewery.wire.messages import Task, pack_header, unpack_header
from brewery.wire.versions import versions
from tests.cluster.hosts import brewers, rows, until
from tests.cluster.mischief import PROGRAM, Act, perform


@pytest.fixture
def fake(listener, key):
    keys = read_key_file(key)
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 30_000
        dealer.curve_serverkey = keys.coordinator.public
        dealer.curve_publickey, dealer.curve_secretkey = keys.brewer
        dealer.connect(str(listener.address))
        yield dealer


def message(header, *data):
    return tcp.split([pack_header(header), *data])


def hear(dealer, word):
    while word not in (header := unpack_header(tcp.join(dealer.recv_multipart(copy=False))[0])):
        pass
    return header[word]


def result(scan=([1], 0, 0, True, b""), counts=None, bad_rows=(), outputs=(), error=None):
    return [scan, counts or {}, [], [], bad_rows, [], outputs, error, 0, [], False, 0]


MALFORMED = {
    "empty": lambda task: [b""],
    "not msgpack": lambda task: [b"\xc1\xff"],
    "wrong sizes": lambda task: [pack_header([99]), b"x"],
    "a pickle": lambda task: tcp.split([pickle.dumps({"done": task})]),
    "deeply nested": lambda task: tcp.split([b"\x91" * 100_000]),
    "a number": lambda task: message(5),
    "unknown": lambda task: message({"what": 1}),
    "a list for an id": lambda task: message({"done": [task]}),
    "a greeting without versions": lambda task: message({"hello": 1}),
    "no result": lambda task: message({"done": task}),
    "a short result": lambda task: message({"done": task, "result": [1]}),
    "text for a count": lambda task: message({"done": task, "result": result(counts={"read": "x"})}),
    "text for lines": lambda task: message({"done": task, "result": result(scan=["abc"])}),
    "a bad row without a place": lambda task: message({"done": task, "result": result(bad_rows=[[None, "x"]])}),
    "no such channel": lambda task: message(
        {"done": task, "result": result(outputs=[[9, 1, [], None, 0, None, None]])}, b"x"
    ),
    "bytes placed in no file": lambda task: message(
        {"done": task, "result": result(outputs=[[0, 1, [], None, 7, None, None]])}, b"x"
    ),
    "an output without bytes": lambda task: message(
        {"done": task, "result": result(outputs=[[0, 1, [], None, 0, None, None]])}
    ),
    "no such error": lambda task: message({"done": task, "result": result(error=["SystemExit", "", [], None])}),
}


def test_the_result_that_the_malformed_ones_spoil_is_sound(listener, fake):
    with listener.stage(PROGRAM) as submit:
        future = submit(Task(Act(number=5)))
        fake.send_multipart(message({"hello": versions()}))
        fake.send_multipart(
            message({"done": hear(fake, "task"), "result": result(outputs=[[0, 1, [], None, 0, None, None]])}, b"x")
        )
        assert bytes(future.result(60).outputs[0].data) == b"x"


def test_malformed_messages_are_refused_and_the_task_is_still_done(listener, fake, key, caplog):
    with listener.stage(PROGRAM) as submit:
        future = submit(Task(Act(number=5)))
        for name, make in MALFORMED.items():
            fake.send_multipart(message({"hello": versions()}))
            fake.send_multipart(make(hear(fake, "task")))
            assert hear(fake, "refused") == "it sent a malformed message", name
        fake.send_multipart(message({"hello": versions()}))
        hear(fake, "task")
        fake.send(bytes(2 * tcp.FRAME_BYTES))
        until(lambda: not listener.brewers)
        with brewers(listener.address, key, 1):
            assert bytes(future.result(60).outputs[0].data) == b"5"
    assert caplog.messages == ["Refused a brewer at 127.0.0.1: it sent a malformed message."]


@pytest.mark.parametrize("name", ["Brewery", "protocol", "Python", "Polars"])
def test_another_version_is_refused(listener, fake, name):
    fake.send_multipart(message({"hello": {**versions(), name: "0.0"}}))
    assert hear(fake, "refused") == f"the brewer has {name} '0.0' and the coordinator '{versions()[name]}'"
    assert not listener.brewers


def test_a_brewer_says_that_its_version_was_refused(listener, key, monkeypatch):
    monkeypatch.setitem(versions(), "Polars", "0.0")
    with brewers(listener.address, key, stderr=subprocess.PIPE, text=True) as host:
        assert "and the coordinator '0.0'" in host.stderr.read()
        assert host.wait() == 1


@pytest.mark.parametrize("wrong", [["brewer"], ["coordinator"], ["brewer", "coordinator"]], ids=" and ".join)
def test_a_wrong_key_is_refused(listener, key, tmp_path, caplog, wrong):
    create_key_file(other := tmp_path / "key")
    own = json.loads(other.read_text())
    other.write_text(json.dumps({**json.loads(key.read_text()), **{side: own[side] for side in wrong}}))
    with brewers(listener.address, other, stderr=subprocess.PIPE, text=True) as host:
        assert f"refused by the coordinator at {listener.address}: it does not have this key" in host.stderr.read()
        assert host.wait() == 1
    assert caplog.messages == ["Refused a connection that does not have this key."]
    with brewers(listener.address, key, 1):
        perform(listener)


def test_a_peer_without_encryption_is_refused(listener):
    events = zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer, dealer.get_monitor_socket(events) as monitor:
        dealer.connect(str(listener.address))
        event = recv_monitor_message(monitor)["event"]
        dealer.disable_monitor()
    assert event == zmq.EVENT_DISCONNECTED
    assert not listener.brewers


def test_keygen_makes_a_private_file_and_replaces_none(job):
    assert job.command("keygen", "key", umask=0).returncode == 0
    assert stat.S_IMODE((job.path / "key").stat().st_mode) == 0o600
    keys = read_key_file(job.path / "key")
    assert keys.brewer.secret.decode() not in repr(keys)
    again = job.command("keygen", "key")
    assert (again.returncode, "exists already" in again.stderr) == (1, True)
    assert read_key_file(job.path / "key") == keys


@pytest.mark.parametrize(
    "change, mode, error",
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n"), 0o400, None),
        (lambda text: text, 0o640, "other users have access"),
        (lambda text: "", 0o600, "not a Brewery key file"),
        (lambda text: "[" * 4000, 0o600, "not a Brewery key file"),
        (lambda text: text[:100], 0o600, "not a Brewery key file"),
        (lambda text: text.replace('"brewer": "', '"brewer": "ab'), 0o600, "not a Brewery key file"),
        (lambda text: json.dumps({**json.loads(text), "brewer": " " * 40}), 0o600, "not a Brewery key file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), 0o600, "another version"),
    ],
)
def test_key_files(key, tmp_path, change, mode, error):
    path = tmp_path / "key"
    path.write_text(change(key.read_text()))
    path.chmod(mode)
    if error:
        with pytest.raises(OutsideError, match=error):
            read_key_file(path)
    else:
        assert read_key_file(path) == read_key_file(key)


@pytest.mark.parametrize(
    "line, code, error",
    [
        ("run --workers 0", 2, "needs --listen"),
        ("run --key-file KEY", 2, "needs --listen"),
        ("run --listen tcp://127.0.0.1:0", 2, "--listen needs --key-file"),
        ("run --listen 7878 --key-file KEY", 2, "write it as tcp://HOST:PORT"),
        ("run --listen ipc://socket --key-file KEY", 2, "write it as tcp://HOST:PORT"),
        ("run --listen tcp://127.0.0.1:0 --key-file nothing", 1, "cannot read the key file"),
        ("run --listen TAKEN --key-file KEY", 1, "Address already in use"),
        ("run --dask TAKEN --workers 2", 2, "cannot go with"),
        ("brewer --connect tcp://127.0.0.1:99999 --key-file KEY", 2, "write it as tcp://HOST:PORT"),
        ("brewer --connect TAKEN", 2, "--key-file"),
        ("keygen no/such/folder", 1, "cannot write"),
    ],
)
def test_mistakes(job, key, listener, line, code, error):
    words = [{"KEY": key, "TAKEN": listener.address}.get(word, word) for word in line.split()]
    done = job.write(rows(1)).command(*words)
    assert (done.returncode, error in done.stderr, "Traceback" in done.stderr) == (code, True, False), done.stderr
