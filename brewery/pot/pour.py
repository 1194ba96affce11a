"""Where a pot's rows go."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from brewery.errors import JobError
from brewery.pot.declared import Ingredient, Poured, StrPath

if TYPE_CHECKING:
    import polars as pl

    from brewery.connectors.base import Destination
    from brewery.pot import options as typed
    from brewery.pot.traits import Args


class Pour(Ingredient):
    """Write the rows as they are at this point of the recipe, or those that match `where`, and pass them on.

    `options` are the keys of the `connection` and `load` blocks in a manifest, all in one list. By default a file is
    replaced, and a database is appended to. `Pour(type, ...)` reaches a connector that another package adds.

    >>> pot = Pot().add_source(Fill.rows([{"kegs": 3}, {"kegs": 0}])).add_ingredient(Pour.csv("all.csv"))
    >>> _ = pot.add_ingredient(Skim.unless("kegs > 0")).add_ingredient(Pour.csv("some.csv")).brew()
    >>> Path("all.csv").read_text().split(), Path("some.csv").read_text().split()
    (['kegs', '3', '0'], ['kegs', '3'])
    """

    @overload
    def __init__(self, connector: str | Destination, /, **options: Any) -> None: ...
    @overload
    def __init__(self, function: Callable[..., object], /, *, args: Args = None, **options: Unpack[Poured]) -> None: ...

    def __init__(self, connector: str | Destination | Callable[..., object], /, **options: Any) -> None:
        super().__init__(
            f"Pour.{'callback' if callable(connector) else getattr(connector, 'type', connector)}", options
        )
        self.connector = connector

    @staticmethod
    def side(*ingredients: Ingredient, name: str | None = None) -> SideRecipe:
        """Take a copy of the rows through these ingredients, which end with a `Pour`. The main rows go on."""
        return SideRecipe(ingredients, name)

    @staticmethod
    def frame(**options: Unpack[Poured]) -> FramePour:
        """Keep the rows in memory. After a brew they are this ingredient's `result`."""
        return FramePour(**options)

    @staticmethod
    def callback(function: Callable[..., object], *, args: Args = None, **options: Unpack[Poured]) -> Pour:
        """Call a function with each batch, as a Polars DataFrame: once, in order, and in the thread that brews."""
        if not callable(function):
            raise JobError(f"Pour.callback needs a function, not a value of type {type(function).__name__}")
        return Pour(function, args=args, **options)

    @staticmethod
    def csv(path: StrPath, **options: Unpack[typed.CsvPour]) -> Pour:
        return _file("csv", path, options)

    @staticmethod
    def json(path: StrPath, **options: Unpack[typed.JsonPour]) -> Pour:
        """JSON, or JSON Lines."""
        return _file("json", path, options)

    @staticmethod
    def parquet(path: StrPath, **options: Unpack[typed.ParquetPour]) -> Pour:
        return _file("parquet", path, options)

    @staticmethod
    def excel(path: StrPath, **options: Unpack[typed.ExcelPour]) -> Pour:
        return _file("excel", path, options)

    @staticmethod
    def delta(path: StrPath, **options: Unpack[typed.DeltaPour]) -> Pour:
        """A Delta table. Like a database, it is appended to by default."""
        return Pour("delta", table=path, **options)

    @staticmethod
    def sqlite(path: StrPath, table: str, **options: Unpack[typed.SqlitePour]) -> Pour:
        """Here and in the other databases, the mode `upsert` needs the option `key`."""
        return Pour("sqlite", path=path, table=table, **options)

    @staticmethod
    def duckdb(path: StrPath, table: str, **options: Unpack[typed.DuckdbPour]) -> Pour:
        return Pour("duckdb", path=path, table=table, **options)

    @staticmethod
    def postgresql(table: str, **options: Unpack[typed.PostgresqlPour]) -> Pour:
        return Pour("postgresql", table=table, **options)

    @staticmethod
    def cratedb(table: str, **options: Unpack[typed.CratedbPour]) -> Pour:
        return Pour("cratedb", table=table, **options)

    @staticmethod
    def mysql(table: str, **options: Unpack[typed.MysqlPour]) -> Pour:
        """MySQL or MariaDB."""
        return Pour("mysql", table=table, **options)

    @staticmethod
    def elasticsearch(index: str, **options: Unpack[typed.ElasticsearchPour]) -> Pour:
        return Pour("elasticsearch", table=index, **options)

    @staticmethod
    def mongodb(collection: str, **options: Unpack[typed.MongodbPour]) -> Pour:
        return Pour("mongodb", table=collection, **options)


def _file(connector: str, path: StrPath, options: Mapping[str, Any]) -> Pour:
    return Pour(connector, table=path, **{**options, "mode": options.get("mode") or "replace"})


class SideRecipe(Ingredient):
    def __init__(self, ingredients: Sequence[Ingredient], name: str | None) -> None:
        super().__init__("Pour.side", {"name": name})
        self.ingredients = ingredients


class FramePour(Pour):
    def __init__(self, **options: Unpack[Poured]) -> None:
        from brewery.connectors.memory.destination import FrameDestination

        self._result: pl.DataFrame | None = None
        super().__init__(FrameDestination(deliver=self._keep), **options)

    @property
    def result(self) -> pl.DataFrame:
        """The rows of the last brew that succeeded."""
        if self._result is None:
            raise JobError("there is no result yet", self.place, "Add this ingredient to a pot, and brew that.")
        return self._result

    def _keep(self, frame: pl.DataFrame) -> None:
        self._result = frame
