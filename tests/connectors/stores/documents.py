"""OpenSearch, MongoDB, and Elasticsearch: a fake of it, unless BREWERY_TEST_ELASTICSEARCH names a real one."""

import json
import os
from contextlib import closing

import urllib3

from tests.connectors.documents.fake_elasticsearch import FakeElasticsearch
from tests.connectors.stores import Store, server_url


class IndexStore(Store):
    """Also speaks to the server directly, for tests that must see past Brewery."""

    def __init__(self, folder, url=None):
        super().__init__(folder)
        self.url = url or self.find_server()
        self.connection = {"url": self.url}
        self.cleanup.callback(lambda: [self.http("DELETE", name) for name in self.names()])

    def http(self, method, path, body=None):
        data = body if body is None or isinstance(body, str) else json.dumps(body)
        login = urllib3.make_headers(basic_auth=urllib3.util.parse_url(self.url).auth)
        headers = {"content-type": "application/json", **login}
        response = urllib3.request(method, f"{self.url}/{path}", body=data, headers=headers, timeout=60)
        assert response.status < 300, response.data
        return response.json()

    def create(self, properties=(), **body):
        self.http("PUT", self.table, {"mappings": {"properties": dict(properties)}, **body})

    def seed(self, documents):
        lines = "".join('{"index":{}}\n' + json.dumps(document) + "\n" for document in documents)
        assert not self.http("POST", f"{self.table}/_bulk", lines).get("errors")
        self.http("POST", f"{self.table}/_refresh")

    def documents(self):
        return [hit["_source"] for hit in self.http("POST", f"{self.table}/_search", {"size": 10_000})["hits"]["hits"]]

    def definition(self):
        (index,) = self.http("GET", f"{self.table}?flat_settings=true").values()
        return index

    def names(self):
        """Of this index, and of its staging copies."""
        return sorted(self.http("GET", f"{self.table}*/_alias?expand_wildcards=all"))

    def leave(self, name):
        self.http("PUT", name, {"settings": {"index.hidden": True}})


class Elasticsearch(IndexStore):
    type = "elasticsearch"

    def find_server(self):
        url = os.environ.get("BREWERY_TEST_ELASTICSEARCH")
        return url or self.cleanup.enter_context(closing(FakeElasticsearch())).url


class OpenSearch(IndexStore):
    type = "opensearch"

    def find_server(self):
        return server_url("BREWERY_TEST_OPENSEARCH")


class MongoDB(Store):
    type = "mongodb"
    has_dates = has_microseconds = has_local_times = keeps_empty_columns = False
    extra_columns = ("_id",)

    def __init__(self, folder):
        super().__init__(folder)
        self.connection = {"uri": server_url("BREWERY_TEST_MONGODB"), "database": "brewery"}
        from pymongo import MongoClient

        self.database = self.cleanup.enter_context(MongoClient(self.connection["uri"]))["brewery"]
        self.collection = self.database[self.table]
        self.cleanup.callback(lambda: [self.database.drop_collection(name) for name in self.names()])

    def seed(self, documents):
        self.collection.insert_many(map(dict, documents))

    def documents(self):
        return list(self.collection.find({}, {"_id": False}))

    def names(self):
        """Of this collection, and of its staging copies."""
        return sorted(name for name in self.database.list_collection_names() if name.startswith(self.table))

    def leave(self, name):
        self.database.create_collection(name)
