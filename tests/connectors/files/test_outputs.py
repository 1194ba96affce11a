"""Real files and processes. Only the failures are faked, by wrapping the system calls that change a file."""

import errno
import gzip
import itertools
import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from brewery.connectors.base import Folders, Load
from brewery.connectors.files.outputs import Output, PipeClosed, output_for, probe_output
from brewery.connectors.files.paths import find_inputs
from brewery.declarations.secrets import masking_errors
from brewery.errors import BreweryError, DataError, JobError, OutsideError
from brewery.storage.local import drafts

CALLS = ["open", "mkdir", "write", "copy_file_range", "fchmod", "fsync", "replace"]
OLD, NEW = b"old\n", b"one\ntwo\n"
WAYS = pytest.mark.parametrize(
    ("old", "append", "atomic"),
    [(None, False, True), (None, True, False), (OLD, False, True), (OLD, True, True), (OLD, True, False)],
)


def opened(path, *, append=False, atomic=True):
    return closing(Output(path, append=append, atomic=atomic, label="out"))


def save(path, data=NEW, **how):
    with opened(path, **how) as output:
        output.write(data)
        output.commit()


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def set_up(folder, old, append):
    """Return the output's path, and what the folder holds before and after a good run."""
    path = folder / "a/b/out.csv"
    folder.mkdir()
    if old:
        path.parent.mkdir(parents=True)
        path.write_bytes(old)
    return path, contents(folder), {"a": False, "a/b": False, "a/b/out.csv": (old if old and append else b"") + NEW}


def break_call(patch, nth, fault, *, after=False):
    """Make the nth call meet the fault, and every write a short one. Returns the names of the calls so far."""
    made = []

    def wrap(name, real):
        def call(*args, **keywords):
            made.append(name)
            if len(made) == nth and not after:
                fault()
            result = real(args[0], args[1][:3]) if name == "write" else real(*args, **keywords)
            if len(made) == nth and after:
                fault()
            return result

        patch.setattr(os, name, call)

    for name in CALLS:
        wrap(name, getattr(os, name))
    return made


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def interrupt():
    raise KeyboardInterrupt


@WAYS
@pytest.mark.parametrize(("fault", "after"), [(full_disk, False), (interrupt, False), (interrupt, True)])
def test_failing_the_nth_call(tmp_path, monkeypatch, old, append, atomic, fault, after):
    for nth in itertools.count(1):
        path, before, done = set_up(tmp_path / str(nth), old, append)
        output = error = None
        with monkeypatch.context() as patch:
            made = break_call(patch, nth, fault, after=after)
            try:
                with opened(path, append=append, atomic=atomic) as output:
                    output.write(NEW[:4])
                    output.write(memoryview(NEW)[4:])
                    output.commit()
            except (OutsideError, KeyboardInterrupt) as caught:
                error = caught
        left = output and output.left_behind()
        assert contents(tmp_path / str(nth)) == (done if left else before), made
        assert left in (None, "out was written in full")
        assert not isinstance(error, OutsideError) or "the disk is full" in str(error)
        if len(made) < nth:
            break
        assert error
    assert left
    if "replace" in made:
        assert made[made.index("replace") - 1] == made[-1] == "fsync"
    else:
        assert (atomic, made[-1]) == (False, "fsync")


KILLED_RUN = """
import os, runpy, signal, sys
from pathlib import Path
tests = runpy.run_path(sys.argv[1])
for line in sys.stdin:
    path, append, nth = line.split()
    if not (child := os.fork()):
        tests["break_call"](tests["pytest"].MonkeyPatch(), int(nth), lambda: os.kill(os.getpid(), signal.SIGKILL))
        tests["save"](Path(path), append=append == "True")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_sigkill_at_the_nth_call(tmp_path):
    command = [sys.executable, "-c", KILLED_RUN, __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:
        for append, next_name in itertools.product([False, True], ["out.csv", "other.csv"]):
            for nth in itertools.count(1):
                path, _, done = set_up(tmp_path / f"{append}{next_name}{nth}", OLD, append)
                print(path, append, nth, file=runner.stdin, flush=True)
                status = int(runner.stdout.readline())
                assert status in (0, -signal.SIGKILL)
                assert path.read_bytes() in (OLD, done["a/b/out.csv"])
                save(path.with_name(next_name))
                assert set(os.listdir(path.parent)) == {"out.csv", next_name}
                if status == 0:
                    break
            assert nth > 6


APPENDER = """
import sys
from pathlib import Path
from brewery.connectors.files.outputs import Output
path, name = sys.argv[1:]
sys.stdin.read()
for turn in range(40):
    output = Output(Path(path), append=True, atomic=turn % 3 > 0, label="out")
    output.write(b"" if output.existing.head(1) else b"header\\n")
    for part in (name, "-", str(turn), "\\n"):
        output.write(part.encode())
    if turn % 4:
        output.commit()
    output.close()
"""


def run_together(commands):
    runs = [subprocess.Popen([sys.executable, "-c", *command], stdin=subprocess.PIPE) for command in commands]
    for run in runs:
        run.stdin.close()
    assert [run.wait() for run in runs] == [0] * len(runs)


def test_runs_take_turns(tmp_path):
    path = tmp_path / "new/folder/out.csv"
    run_together([[APPENDER, path, name] for name in "abcd"])
    header, *rows = path.read_text().split()
    assert header == "header"
    assert sorted(rows) == sorted(f"{name}-{turn}" for name in "abcd" for turn in range(40) if turn % 4)
    assert os.listdir(path.parent) == ["out.csv"]


QUITTER = """
import sys
from pathlib import Path
from brewery.connectors.files.outputs import Output
sys.stdin.read()
for _ in range(500):
    Output(Path(sys.argv[1]), append=True, label="out").close()
"""


def test_a_run_that_removes_its_folders_fails_no_other(tmp_path):
    run_together([[QUITTER, tmp_path / "new/folder/out.csv"]] * 4)


def test_two_outputs_of_one_process(tmp_path):
    (tmp_path / "link").symlink_to("out")
    with opened(tmp_path / "out") as first:
        with pytest.raises(JobError, match="two outputs"):
            save(tmp_path / "link")
        save(tmp_path / "neighbour")
        first.write(OLD)
        first.commit()
    assert contents(tmp_path) == {"out": OLD, "link": OLD, "neighbour": NEW}


def test_the_last_to_give_up_removes_a_shared_folder(tmp_path):
    with opened(tmp_path / "new/a") as first, opened(tmp_path / "new/b"):
        first.close()
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("append", [False, True])
def test_keeps_links_permissions_and_owner(tmp_path, append):
    real = tmp_path / "real"
    real.write_bytes(OLD)
    owner = (12, 34) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(real, *owner)
    real.chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    with opened(tmp_path / "link", append=append) as output:
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o640}
        output.write(NEW)
        output.prepare()
        assert real.read_bytes() == OLD
        output.commit()
    assert (tmp_path / "link").is_symlink()
    assert real.read_bytes() == OLD * append + NEW
    assert (stat.S_IMODE(real.stat().st_mode), real.stat().st_uid, real.stat().st_gid) == (0o640, *owner)


def test_a_new_file_is_like_any_other(tmp_path):
    (tmp_path / "plain").touch()
    save(tmp_path / ("é" * 127))
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def test_append_in_place_is_taken_back(tmp_path):
    save(tmp_path / "out", OLD)
    with opened(tmp_path / "out", append=True, atomic=False) as output:
        output.write(NEW)
        assert (tmp_path / "out").read_bytes() == OLD + NEW
        assert output.left_behind() is None
    assert contents(tmp_path) == {"out": OLD}


def test_append_does_not_lose_what_another_program_added(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(OLD)
    with opened(path, append=True) as output:
        output.write(NEW)
        output.prepare()
        path.write_bytes(OLD * 2)
        with pytest.raises(OutsideError, match="another program"):
            output.commit()
    assert contents(tmp_path) == {"out": OLD * 2}


def test_append_where_the_kernel_will_not_copy(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "")

    monkeypatch.setattr(os, "copy_file_range", refuse)
    monkeypatch.setattr(drafts, "WRITE_BACK_BYTES", 1)
    save(tmp_path / "out", OLD)
    save(tmp_path / "out", append=True)
    assert contents(tmp_path) == {"out": OLD + NEW}


@pytest.mark.parametrize(("append", "atomic"), list(itertools.product([False, True], repeat=2)))
def test_writing_over_the_input(tmp_path, append, atomic):
    save(tmp_path / "a", OLD)
    [source] = find_inputs("a", Folders(tmp_path), None)
    with closing(source), opened(tmp_path / "a", append=append, atomic=atomic) as output:
        output.write(NEW)
        assert source.stream().read() == OLD
        source.verify()
        output.commit()
    assert contents(tmp_path) == {"a": OLD * append + NEW}


@pytest.mark.parametrize(("name", "store"), [("a", bytes), ("a.GZ", gzip.compress)])
def test_shows_both_ends_of_the_old_content(tmp_path, name, store):
    (tmp_path / name).write_bytes(store(b"first\nlast"))
    with opened(tmp_path / name, append=True) as output:
        assert (output.existing.head(3), output.existing.tail(3)) == (b"fir", b"ast")
        assert output.existing.head(99) == output.existing.tail(99) == b"first\nlast"
    with opened(tmp_path / name) as output:
        assert output.existing.head(3) == output.existing.tail(3) == b""


def test_an_old_archive_that_is_cut_short_is_noticed(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(OLD)[:-2])
    with opened(tmp_path / "a.gz", append=True) as output, pytest.raises(DataError, match="cut short"):
        output.existing.tail(1)


def test_an_empty_archive_is_valid(tmp_path):
    save(tmp_path / "a.gz", b"")
    assert (tmp_path / "a.gz").stat().st_size > 0
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == b""


def test_pipes_are_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with opened(tmp_path / "pipe", append=True) as output:
        assert output.existing.head(9) == b""
        output.write(NEW)
        assert os.read(reader, 99) == NEW
        os.close(reader)
        with pytest.raises(PipeClosed):
            output.write(NEW)
    assert output.left_behind() == "part of the output had already gone to out"
    assert (tmp_path / "pipe").is_fifo()


def test_a_pipe_named_by_its_descriptor(tmp_path):
    reader, writer = os.pipe()
    (tmp_path / "link").symlink_to(f"/proc/self/fd/{writer}")
    save(Path(f"/dev/fd/{writer}"), OLD)
    save(tmp_path / "link")
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == OLD + NEW


def test_devices_are_written_directly():
    with opened(Path("/dev/null")) as output:
        assert not output.existing.file
        output.write(NEW)
        output.commit()
    with opened(Path("/dev/full")) as output, pytest.raises(OutsideError, match="the disk is full"):
        output.write(NEW)


@pytest.mark.parametrize("table", ["-", "/dev/stdout"])
def test_standard_output(tmp_path, capfdbinary, table):
    os.write(1, OLD)
    with closing(output_for(Load(table=table, mode="replace"), Folders(tmp_path), None)) as output:
        with pytest.raises(JobError, match="two outputs"):
            save("/dev/stdout")
        output.write(NEW)
        output.commit()
    assert capfdbinary.readouterr().out == OLD + NEW


@pytest.mark.parametrize("attempt", [probe_output, output_for])
@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("folder", "this is a folder"),
        ("new/", "this is a folder"),
        ("file/a.csv", "Not a directory"),
        ("loop", "symbolic links"),
        ("x" * 300, "too long"),
        ("https://me:secret@host/a.csv", "^https:// addresses"),
    ],
)
def test_paths_that_cannot_be_written(tmp_path, attempt, table, words):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    before = contents(tmp_path)
    with pytest.raises(BreweryError, match=words):
        attempt(Load(table=table), Folders(tmp_path), None)
    assert contents(tmp_path) == before


def test_probing_changes_nothing(tmp_path):
    assert probe_output(Load(table="new/a.csv"), Folders(tmp_path), "out").label == "out/new/a.csv"
    assert contents(tmp_path) == {}


UNPRIVILEGED = """
import os, runpy, stat, sys
from pathlib import Path
save = runpy.run_path(sys.argv[1])["save"]
os.setgroups([]), os.setgid(12), os.setuid(12)
for name in ("read_only", "closed/out", "foreign_group"):
    try:
        save(Path(name))
        print(oct(stat.S_IMODE(os.stat(name).st_mode)))
    except Exception as error:
        print(error)
"""


@pytest.mark.skipif(os.getuid() != 0, reason="only root can set up the files of other users")
def test_as_an_ordinary_user():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "closed").mkdir(0o755)
        for file, mode in [("read_only", 0o444), ("foreign_group", 0o660)]:
            (folder / file).touch()
            os.chown(folder / file, 12, 34)
            (folder / file).chmod(mode)
        command = [sys.executable, "-c", UNPRIVILEGED, __file__]
        assert subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.splitlines() == [
            "out: cannot write: the file is read-only",
            f"out: cannot write: the folder {folder.resolve()}/closed is read-only",
            "0o600",
        ]


def test_waiting_for_another_run_shows_no_secret(tmp_path, caplog):
    def second_run():
        with masking_errors(["hunter2"]):
            Output(tmp_path / "hunter2.csv", append=False, label="hunter2.csv").close()

    with opened(tmp_path / "hunter2.csv"):
        (waiter := threading.Thread(target=second_run)).start()
        while waiter.is_alive() and not caplog.messages:
            waiter.join(0.01)
    waiter.join()
    assert caplog.messages == ["Waiting for another run to finish writing ***.csv"]
