import gzip
import io
import zipfile

import polars as pl
import pytest

from brewery.errors import BreweryError
from brewery.storage import archives

TWO = {"may/a.csv": "n\n1\n", "may/B.CSV": "n\n2\n", "read me.txt": "Hello", "__MACOSX/may/._a.csv": "\0"}


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def parquet():
    pl.DataFrame({"n": [1]}).write_parquet(data := io.BytesIO())
    return data.getvalue()


def reading(job, data, type="csv", **extract):
    (job.path / "in.zip").write_bytes(data)
    return job.write(source={"type": type, "extract": {"table": "in.zip", **extract}})


@pytest.mark.parametrize(
    ("members", "keys", "expected"),
    [
        ({"folder/": "", "folder/a.csv": "n\n1\n", ".DS_Store": ""}, {}, "n\n1\n"),
        ({"a.csv.gz": gzip.compress(b"n\n1\n")}, {}, "n\n1\n"),
        ({"a.jsonl": '{"n": 1}\n'}, {"type": "json"}, "n\n1\n"),
        ({"a.parquet": parquet()}, {"type": "parquet"}, "n\n1\n"),
        (TWO, {"member": "*.csv"}, "n\n2\n1\n"),
        (TWO, {"table": "*.zip/may/a.csv"}, "n\n1\n"),
    ],
)
def test_members_are_read_like_files(job, members, keys, expected):
    assert reading(job, zipped(members), **keys).result() == expected


def encrypted():
    data = bytearray(zipped({"a.csv": "n\n1\n"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return data


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (zipped(TWO), {}, "holds 3 files\n  Set `extract.member`"),
        (zipped(TWO), {"member": "may/c.csv"}, "no member matches"),
        (zipped({}), {}, "holds no file"),
        (zipped({"a.csv": "n,m\n1,2\n3\n4,5\n"}), {}, "in.zip/a.csv, line 3"),
        (zipped(TWO)[:-30], {}, "cut short"),
        (zipped({"a.csv": "n\n1\n"}).replace(b"a.csv", b"b.csv", 1), {}, "damaged"),
        (encrypted(), {}, "is encrypted"),
        (zipped({"a.csv": "0" * 500_000}), {}, "zip bomb"),
    ],
    ids=range(8),
)
def test_refusals(job, monkeypatch, data, keys, message):
    monkeypatch.setattr(archives, "FREE_BYTES", 1000)
    with pytest.raises(BreweryError, match=message):
        reading(job, data, **keys).run()
