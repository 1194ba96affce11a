"""Where a pot's rows come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from brewery.pot.declared import Ingredient, StrPath

if TYPE_CHECKING:
    from brewery.connectors.base import Source
    from brewery.pot import options as typed
    from brewery.pot.traits import Args


class Fill(Ingredient):
    """A source. `options` are the keys of its `connection` and `extract` blocks in a manifest, all in one list.

    `tea` is a dataclass, a pydantic model or a named tuple, and gives the columns to keep and their types.
    `Fill(type, ...)` reaches a connector that another package adds. `Fill(function)` calls the function at each
    brew, which returns a frame, or returns or yields rows or lists of rows.

    >>> from typing import NamedTuple
    >>> class Keg(NamedTuple):
    ...     beer: str
    ...     litres: int
    >>> _ = Path("kegs.csv").write_text("litres;beer\\n050;Owl\\n")
    >>> kegs = Pour.frame()
    >>> _ = Pot().add_source(Fill.csv("kegs.csv", tea=Keg, delimiter=";")).add_ingredient(kegs).brew()
    >>> kegs.result.rows()
    [('Owl', 50)]
    """

    @overload
    def __init__(self, connector: str | Source, /, *, tea: type | None = None, **options: Any) -> None: ...
    @overload
    def __init__(
        self, function: Callable[..., object], /, *, tea: type | None = None, args: Args = None, name: str | None = None
    ) -> None: ...

    def __init__(
        self, connector: str | Source | Callable[..., object], /, *, tea: type | None = None, **options: Any
    ) -> None:
        super().__init__("Fill" if callable(connector) else f"Fill.{getattr(connector, 'type', connector)}", options)
        self.connector = connector
        self.tea = tea

    @staticmethod
    def rows(rows: Iterable[Any], *, tea: type | None = None, name: str | None = None) -> Fill:
        """Teas or dicts, or tuples if `tea` names their values. They are taken as the brewers get free."""
        from brewery.connectors.memory.source import RowsSource

        return Fill(RowsSource(rows=rows, tea=tea, label=name), tea=tea, name=name)

    @staticmethod
    def frame(frame: object, *, tea: type | None = None, name: str | None = None) -> Fill:
        """A Polars or pandas frame, an Arrow table, anything else with Arrow's C interface, or a dict of columns."""
        from brewery.connectors.memory.source import FrameSource

        return Fill(FrameSource(frame=frame, label=name), tea=tea, name=name)

    @staticmethod
    def csv(path: StrPath, *, tea: type | None = None, **options: Unpack[typed.CsvFill]) -> Fill:
        """Delimited text. Here and in the other file formats, `path` may be a glob or a URL."""
        return Fill("csv", tea=tea, table=path, **options)

    @staticmethod
    def json(path: StrPath, *, tea: type | None = None, **options: Unpack[typed.JsonFill]) -> Fill:
        """JSON, or JSON Lines."""
        return Fill("json", tea=tea, table=path, **options)

    @staticmethod
    def parquet(path: StrPath, *, tea: type | None = None, **options: Unpack[typed.ParquetFill]) -> Fill:
        return Fill("parquet", tea=tea, table=path, **options)

    @staticmethod
    def delta(path: StrPath, *, tea: type | None = None, **options: Unpack[typed.DeltaFill]) -> Fill:
        return Fill("delta", tea=tea, table=path, **options)

    @staticmethod
    def log(path: StrPath, *, tea: type | None = None, **options: Unpack[typed.LogFill]) -> Fill:
        """A log file, in the format that `preset` names or with a column for each named group of `pattern`."""
        return Fill("log", tea=tea, table=path, **options)

    @staticmethod
    def fixed(
        path: StrPath,
        columns: Mapping[str, int | str | Sequence[int]],
        *,
        tea: type | None = None,
        **options: Unpack[typed.FixedFill],
    ) -> Fill:
        """Text in columns of fixed widths."""
        return Fill("fixed", tea=tea, table=path, columns=columns, **options)

    @staticmethod
    def excel(path: StrPath, *, tea: type | None = None, **options: Unpack[typed.ExcelFill]) -> Fill:
        return Fill("excel", tea=tea, table=path, **options)

    @staticmethod
    def sqlite(
        path: StrPath, table: str | None = None, *, tea: type | None = None, **options: Unpack[typed.SqliteFill]
    ) -> Fill:
        """Here and in the other SQL databases, give either a table or a `query`."""
        return Fill("sqlite", tea=tea, path=path, table=table, **options)

    @staticmethod
    def duckdb(
        path: StrPath, table: str | None = None, *, tea: type | None = None, **options: Unpack[typed.DuckdbFill]
    ) -> Fill:
        return Fill("duckdb", tea=tea, path=path, table=table, **options)

    @staticmethod
    def postgresql(
        table: str | None = None, *, tea: type | None = None, **options: Unpack[typed.PostgresqlFill]
    ) -> Fill:
        return Fill("postgresql", tea=tea, table=table, **options)

    @staticmethod
    def cratedb(table: str | None = None, *, tea: type | None = None, **options: Unpack[typed.CratedbFill]) -> Fill:
        return Fill("cratedb", tea=tea, table=table, **options)

    @staticmethod
    def mysql(table: str | None = None, *, tea: type | None = None, **options: Unpack[typed.MysqlFill]) -> Fill:
        """MySQL or MariaDB."""
        return Fill("mysql", tea=tea, table=table, **options)

    @staticmethod
    def elasticsearch(index: str, *, tea: type | None = None, **options: Unpack[typed.ElasticsearchFill]) -> Fill:
        return Fill("elasticsearch", tea=tea, table=index, **options)

    @staticmethod
    def web_api(url: str, *, tea: type | None = None, **options: Unpack[typed.WebApiFill]) -> Fill:
        """Every page of an answer in JSON. With `base_url`, give only the path under it."""
        return Fill("web_api", tea=tea, table=url, **options)

    @staticmethod
    def mongodb(collection: str, *, tea: type | None = None, **options: Unpack[typed.MongodbFill]) -> Fill:
        return Fill("mongodb", tea=tea, collection=collection, **options)
