"""A whole job on a store that is not the local one. The store is a fake, whose paths mean nothing to the system."""

import io
from pathlib import Path
from typing import NamedTuple

from brewery.connectors.files import outputs, paths
from brewery.piece import File
from brewery.storage.inputs import Input
from brewery.storage.store import Draft, Location, Version


class Bucket(NamedTuple):
    folder: Path
    remote = None

    def list(self, location):
        return [Input(self.inspect(location.path, location.table)[0], location.table, None)]

    def version(self, path):
        return Version(path, (hash(self.object(path).read_bytes()),))

    def read_ranges(self, file, ranges):
        for start, view in ranges:
            view[:] = self.object(file.path).read_bytes()[start : start + len(view)]

    def open(self, file, start_byte, label):
        return io.BytesIO(self.object(file.path).read_bytes()[start_byte:])

    def inspect(self, path, label):
        return File(self, path, self.object(path).stat().st_size, self.version(path)), self.version(path)

    def stage(self, existing, *, atomic):
        return Upload(self.object(existing.path), existing.head(existing.kept_bytes))

    def object(self, path):
        return self.folder / path.removeprefix("bucket://")


class Upload(Draft):
    def __init__(self, target, kept):
        self.target, self.data, self.size = target, bytearray(kept), len(kept)

    def write(self, data):
        self.data += data
        self.size = len(self.data)

    def publish(self):
        self.target.write_bytes(self.data)
        self.is_published = True

    def close(self):
        self.data.clear()


def test_a_job_needs_only_the_protocol(job, tmp_path, monkeypatch):
    for module in (paths, outputs):
        monkeypatch.setattr(module, "resolve", lambda table, *_: (Bucket(tmp_path), Location(table, "", table, str)))
    rows = b"".join(b"%d,x\n" % number for number in range(500))
    (tmp_path / "a.csv").write_bytes(b"n,k\n" + rows)
    (tmp_path / "b.csv").write_bytes(b"n,k\n-1,y\n")
    load = {"table": "bucket://b.csv", "mode": "append"}
    job.write(source={"extract": {"table": "bucket://a.csv"}}, destination={"load": load}).run(chunk_bytes=200)
    assert (tmp_path / "b.csv").read_bytes() == b"n,k\n-1,y\n" + rows
