"""Destinations that keep state, each on its real server, and a job that loads the new files of in/ into one."""

import csv
import io
import shutil

import polars as pl
import pytest

from tests.connectors.objects.minio import s3
from tests.connectors.stores.documents import MongoDB, OpenSearch
from tests.connectors.stores.sql import Mysql, Postgresql, Sqlite

__all__ = ["s3"]
DATABASES = {store.type: store for store in (Sqlite, Postgresql, Mysql)}
DOCUMENT_STORES = {store.type: store for store in (MongoDB, OpenSearch)}


class DocumentTarget:
    def __init__(self, store):
        self.store, self.declared = store, store.destination()
        store.cleanup.callback(self._forget)

    def ids(self):
        if self.store.type == "opensearch":
            self.store.http("POST", f"{self.store.table}/_refresh")
        return sorted(int(document["id"]) for document in self.store.documents())

    def drop(self):
        if self.store.type == "opensearch":
            self.store.http("DELETE", self.store.table)
        else:
            self.store.collection.drop()

    def _forget(self):
        names = [self.store.table + end for end in ("", "$0$0", "$1$0", "$journal$0")]
        if self.store.type == "opensearch":
            self.store.http("POST", "brewery_state/_bulk", "".join(f'{{"delete":{{"_id":"{id}"}}}}\n' for id in names))
        else:
            self.store.database["_brewery_state"].delete_many({"_id": {"$in": names}})


class TableTarget:
    def __init__(self, store):
        store.isolate()
        self.store, self.declared = store, store.destination()

    def ids(self):
        return [int(id) for (id,) in self.store.sql("SELECT id FROM $t ORDER BY 1")]

    def drop(self):
        self.store.sql("DROP TABLE $t")


class FileTarget:
    def __init__(self, path):
        self.path, self.declared = path, {"type": path.suffix[1:], "load": {"table": f"out/{path.name}"}}

    def ids(self):
        return sorted((pl.read_csv if self.path.suffix == ".csv" else pl.read_parquet)(self.path)["id"])

    def drop(self):
        self.path.unlink()


class FolderTarget:
    def __init__(self, path):
        self.path, self.declared = path, {"type": "parquet", "load": {"table": "out/lake", "partition_by": "id"}}

    def ids(self):
        return sorted(pl.read_parquet(self.path)["id"])

    def drop(self):
        shutil.rmtree(self.path)


class Nightly:
    def __init__(self, job, target):
        self.job, self.target = job, target
        self.folder = job.path / "in"
        self.folder.mkdir()
        self.declare()

    def declare(self, steps=("cast: {mapping: {id: int}}",), **extract):
        source = {"extract": {"table": "in/*.csv", "incremental": "files", **extract}}
        steps = "\n".join(f"- {step}" for step in steps)
        self.job.write(None, steps, source=source, destination=self.target.declared, rejects={"table": "bad.csv"})

    def arrive(self, name, *ids):
        (self.folder / name).write_text("id,note\n" + "".join(f"{id},x\n" for id in ids))
        return self.folder / name

    def rejected(self):
        return [row["record"] for row in csv.DictReader(io.StringIO((self.job.path / "bad.csv").read_text()))]


@pytest.fixture(params=[*DATABASES, *DOCUMENT_STORES, "csv", "parquet", "partitions"])
def target(request, tmp_path, job):
    if request.param == "partitions":
        yield FolderTarget(job.path / "out" / "lake")
        return
    if not (kind := (DATABASES | DOCUMENT_STORES).get(request.param)):
        yield FileTarget(job.path / "out" / f"all.{request.param}")
        return
    store = kind(tmp_path)
    with store.cleanup:
        yield (TableTarget if request.param in DATABASES else DocumentTarget)(store)


@pytest.fixture
def nightly(job, target):
    return Nightly(job, target)
