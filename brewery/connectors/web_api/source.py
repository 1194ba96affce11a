"""The source for web APIs. Its records are copied to a spool as JSON Lines, and read from there."""

from __future__ import annotations

from contextlib import ExitStack, closing
from datetime import date
from typing import Annotated, Any, Self
from urllib.parse import quote, urlencode, urlsplit

from pydantic import BeforeValidator, Field, model_validator

from brewery.connectors.base import Folders, Reader, Source
from brewery.connectors.files.paths import is_url, public_name
from brewery.connectors.incremental import Cursor, IncrementalRows, NothingNew, Since
from brewery.connectors.web_api.options import ApiConnection, ApiPath, Auth, Pagination, web_address
from brewery.declarations.model import Names
from brewery.errors import DataError, Place


def _spelled(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_spelled(each) for each in value]
    if isinstance(value, date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else value


_Parameter = Annotated[
    str | list[str], BeforeValidator(_spelled, json_schema_input_type=str | float | bool | list[str | float])
]


class ApiCursor(Cursor):
    param: str | None = Field(None, min_length=1, description="The query parameter that asks for later records only.")


class ApiExtract(IncrementalRows):
    incremental: ApiCursor | None = Field(None, description="Read only the records that are not yet loaded.")
    table: ApiPath = Field(description="The path under `base_url`, or a whole URL if there is none.")
    params: dict[str, _Parameter] = Field({}, repr=False, description="Query parameters. A list repeats its name.")
    records: str | None = Field(
        None, min_length=1, description="The keys that lead to the records, such as `data.items`; `.` for none."
    )
    columns_if_empty: Names = Field([], description="The columns to give if the API has no records.")


class ApiSource(Source):
    """All the pages of an answer in JSON."""

    connection: ApiConnection = Field(default_factory=ApiConnection.model_construct)
    extract: ApiExtract
    auth: Auth | None = Field(None, description="In place of `connection.auth`.")
    pagination: Pagination | None = Field(None, description="In place of `connection.pagination`.")
    _since: Since | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in ("auth", "pagination"):
            if getattr(self, key) and getattr(self.connection, key):
                raise ValueError(f"give either `{key}` or `connection.{key}`")
        if is_url(self.extract.table) == bool(self.connection.base_url):
            raise ValueError("give `connection.base_url` and a path as `table`, or else a whole URL as `table`")
        try:
            web_address(self._url())
        except ValueError as error:
            raise ValueError(f"`table` {error}") from None
        return self

    def open(self, folders: Folders) -> Reader:
        from brewery.connectors.json.reader import JsonLinesReader
        from brewery.connectors.web_api.client import ApiClient
        from brewery.connectors.web_api.paging import Pager
        from brewery.storage.spool import Spool

        connection, url, label = self.connection, self._url(), self.describe()
        with (
            ExitStack() as cleanup,
            closing(ApiClient(url, connection, self.auth or connection.auth, folders)) as client,
        ):
            spool = cleanup.enter_context(Spool())
            pager = Pager(client, url, label, self.pagination or connection.pagination, self.extract.records)
            texts = [(page.label, spool.add([page.lines])) for page in pager.pages() if page.rows]
            if not texts and self._since:
                raise NothingNew
            if not (texts or self.extract.columns_if_empty):
                hint = "If that may happen, name them in `extract.columns_if_empty`."
                raise DataError("the API gave no records, and so no columns", Place(label), hint)
            reader = JsonLinesReader(texts or [(label, spool.add([]))], "record", self.extract.columns_if_empty)
            reader.notes, reader.cleanup = pager.notes, cleanup.pop_all()
            return reader

    def describe(self) -> str:
        return public_name(self._url())

    def origin(self, folders: Folders) -> tuple[str, str]:
        return self.describe(), repr([self._url(), self.extract.records])

    def since(self, since: Since) -> Source:
        """The bound is a little early, since an API may take it to mean `after`, or be in any zone."""
        params = dict(self.extract.params)
        if param := self.extract.incremental and self.extract.incremental.param:
            params[param] = str(since.value - 1) if isinstance(since.value, int) else f"{since.first_day}T00:00:00Z"
        narrowed = self.model_copy(update={"extract": self.extract.model_copy(update={"params": params})})
        narrowed._since = since
        return narrowed

    def _url(self) -> str:
        """The first page's URL, without what paging and the login add."""
        parts = urlsplit(self.connection.base_url or self.extract.table)
        path, _, query = (self.extract.table if self.connection.base_url else "").replace("#", "%23").partition("?")
        queries = (parts.query, query, urlencode(self.extract.params, doseq=True, quote_via=quote))
        path = f"{parts.path.rstrip('/')}/{path.lstrip('/')}" if path else parts.path
        return parts._replace(path=path, query="&".join(filter(None, queries))).geturl()
