"""The Elasticsearch source: every document that a query finds."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Annotated, Any

from pydantic import AliasChoices, Field, field_validator

from brewery.connectors.base import Brew, Folders, Reader, Source
from brewery.connectors.documents.columns import ID, FieldPath, value_at
from brewery.connectors.documents.filters import as_filter, pasted_value
from brewery.connectors.documents.loading import is_staging
from brewery.connectors.documents.reader import EXAMPLES, DocumentReader, Documents
from brewery.connectors.elasticsearch.client import Client, ElasticConnection
from brewery.connectors.elasticsearch.mapping import DATES, PLAIN_TYPES, Json, fields_of
from brewery.connectors.elasticsearch.search import all_hits, describe_indexes, most_hits, whole_documents
from brewery.connectors.incremental import IncrementalRows, Since
from brewery.declarations.model import KEEPS_TEMPLATE
from brewery.declarations.template import Template
from brewery.errors import DataError, JobError, Place
from brewery.schema import BYTES, DATE, DATETIME, FLOAT, INT, STR, UTC_DATETIME, Column, Type, common_type

_LANGUAGES = {"script", "query_string", "simple_query_string", "regexp", "wildcard", "wrapper", "kql"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(?::\d\d(?:\.\d{1,6}(\d{1,3})?)?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_encode = json.JSONEncoder(check_circular=False, ensure_ascii=False, separators=(",", ":")).encode


def _paste(path: FieldPath, template: Template) -> Any:
    is_field = len(path) > 1 and path[-2] in ("term", "terms", "match", "match_phrase", "prefix")
    if (languages := _LANGUAGES.intersection(path[:-1] if is_field else path)) and "params" not in path:
        raise ValueError(f"a placeholder within {min(languages)} could change the query; use term, match or params")
    return pasted_value(template)


class ElasticExtract(IncrementalRows):
    index: str = Field(
        validation_alias=AliasChoices("index", "table", "collection"), description="A name, or patterns with commas."
    )
    query: Annotated[Any, KEEPS_TEMPLATE, as_filter(_paste)] = Field({}, description="In the Query DSL.")
    limit: int | None = Field(None, ge=1, description="The most documents to read.")
    include_id: bool = Field(False, description="Whether the documents' ids are a first column, `_id`.")

    @field_validator("index")
    @classmethod
    def _not_an_endpoint(cls, name: str) -> str:
        if name.startswith("_") or not name.strip("."):
            raise ValueError("must be the name of an index, which cannot start with _")
        return name

    @field_validator("query")
    @classmethod
    def _one_clause(cls, query: Json) -> Json:
        query = query["query"] if list(query) == ["query"] else query
        if not isinstance(query, dict) or len(query) > 1:
            raise ValueError("must be one clause, such as `term` or `bool`, without `size`, `sort` and the like")
        return query


class ElasticSource(Source):
    """The documents of an index of Elasticsearch or OpenSearch."""

    connection: ElasticConnection
    extract: ElasticExtract
    _since: Since | None = None

    def open(self, folders: Folders) -> Reader:
        client = Client(self.connection, folders, self.describe())
        try:
            return DocumentReader(_Hits(client, self.extract, self._since))
        except BaseException:
            client.close()
            raise

    def tables(self, folders: Folders) -> Sequence[str]:
        """An index that mode replace has made goes by its alias."""
        with closing(Client(self.connection, folders, self.describe())) as client:
            indexes = client.call("GET", "/*/_alias")
        names = [name for name in indexes if not is_staging(name)]
        names += [alias for name, index in indexes.items() for alias in index["aliases"] if is_staging(name, alias)]
        return sorted({name for name in names if not name.startswith(".")})

    def primary_key(self, folders: Folders) -> Sequence[str]:
        return [ID] if self.incremental and self.extract.include_id else ()

    def with_key(self) -> Source:
        return self.model_copy(update={"extract": self.extract.model_copy(update={"include_id": True})})

    def origin(self, folders: Folders) -> tuple[str, str]:
        place = re.sub("//.*@", "//", self.connection.address).rstrip("/")
        return place, repr([self.extract.index, self.extract.query])

    def since(self, since: Since) -> Source:
        narrowed = self.model_copy()
        narrowed._since = since
        return narrowed

    def describe(self) -> str:
        return self.extract.index


class _Hits(Documents):
    def __init__(self, client: Client, extract: ElasticExtract, since: Since | None) -> None:
        self._since = since
        self.label = extract.index
        self._client = client
        self._extract = extract
        self._indexes = describe_indexes(client, self.label)
        if not self._indexes:
            raise JobError("there is no such index", Place(self.label))
        self._whole_documents = whole_documents(client, self._indexes)
        self._mapped: dict[str, set[str]] = defaultdict(set)
        for index in self._indexes.values():
            for name, field in fields_of(index["mappings"]).items():
                self._mapped[name].add(field.get("type", "object"))
        # A date field takes many notations, so only its values show whether one type holds them all.
        self._dates: dict[str, set[Type]] = {name: set() for name, types in self._mapped.items() if types <= set(DATES)}
        self.notes = [
            f"{name} stores only some fields of its documents (see _source in its mapping)"
            for name, index in self._indexes.items()
            if index["mappings"].get("_source", {}).keys() & {"includes", "excludes"}
        ]

    def lines(self, brew: Brew) -> Iterator[bytes]:
        query = self._extract.query
        if earlier := self._since and self._earlier(self._since):
            query = {"bool": {"filter": query or {"match_all": {}}, "must_not": {"range": earlier}}}
        return self._search(query, self._extract.limit)

    def _earlier(self, since: Since) -> Json | None:
        """Only a field that is mapped as a date, or as a whole number, compares as its values do."""
        mapped = self._mapped.get(since.column) or {"object"}
        if isinstance(since.value, int):
            return {since.column: {"lt": since.value}} if mapped <= {"long", "integer"} else None
        bound = {"lt": since.value.isoformat(timespec="milliseconds"), "format": "strict_date_optional_time"}
        return {since.column: bound} if mapped <= set(DATES) else None

    def examples(self, brew: Brew) -> Iterator[bytes]:
        if blocks := list(self._search({}, EXAMPLES)):
            yield from blocks
            return
        names = [name for name, types in self._mapped.items() if not types & {"object", "nested", "alias"}]
        yield json.dumps(dict.fromkeys([ID] * self._extract.include_id + names)).encode() + b"\n"

    def settle(self, name: str, found: Column) -> Column:
        type = self._type_of(name, found)
        return found if type == found.type else Column(type)

    def _type_of(self, name: str, found: Column) -> Type:
        mapped = self._mapped.get(name, set())
        is_empty = bool(found.sample and not found.sample.values())
        if found.type == STR and name in self._dates:
            seen = self._dates[name] or {UTC_DATETIME if is_empty else STR}
            return DATE if seen == {DATE} else common_type(DATETIME if each == DATE else each for each in seen) or STR
        if found.type == STR and mapped == {"binary"} and (is_empty or not found.is_json):
            return BYTES
        types = {PLAIN_TYPES.get(type, STR) for type in mapped}
        if len(types) == 1 and (is_empty or (found.type == INT and types == {FLOAT})):
            return types.pop()
        return found.type

    def close(self) -> None:
        self._client.close()

    def _search(self, query: Json, limit: int | None) -> Iterator[bytes]:
        request = {"query": query or {"match_all": {}}, **self._whole_documents}
        with ThreadPoolExecutor(1) as thread:  # It writes out one page while the server finds the next.
            writing = None
            for hits in all_hits(self._client, self.label, request, most_hits(self._indexes), limit):
                if writing:
                    yield writing.result()
                writing = thread.submit(self._lines_of, hits)
            if writing:
                yield writing.result()

    def _lines_of(self, hits: list[Json]) -> bytes:
        if any("_source" not in hit for hit in hits):
            raise DataError("the index does not store its documents: _source is disabled", Place(self.label))
        with_id = self._extract.include_id
        documents = [{ID: hit["_id"], **hit["_source"]} if with_id else hit["_source"] for hit in hits]
        for name, seen in self._dates.items():
            seen.update(_notation(value) for each in documents if (value := value_at(each, name)) is not None)
        # Half of a surrogate pair goes back to its escape, which makes a bad row.
        return ("\n".join(map(_encode, documents)) + "\n").encode(errors="backslashreplace")


def _notation(value: Any) -> Type:
    match = _ISO.fullmatch(value) if isinstance(value, str) else None
    if not (match and match[1]):
        return DATE if match else STR
    return (UTC_DATETIME if match[3] else DATETIME)._replace(unit="ns" if match[2] else "us")
