"""What a connector declares, or implements, to take part in incremental loads."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from brewery.connectors.base import Extract, Writer
from brewery.declarations.model import Model
from brewery.errors import OutsideError, Place

STATE_VERSION = 1
STATE_TABLE = "_brewery_state"
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}

Feeds = dict[str, Any]
"""A destination's state: for each feed, by name, what it has loaded. docs/stored-formats.md describes it."""


def seconds_in(span: str) -> float:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(ms|[smhd]?)", span, re.ASCII)
    if not found:
        raise ValueError("write a number, or a time such as 30s, 10m, 2h or 1d")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


def _checked(span: str | float) -> str:
    seconds_in(text := str(span))
    return text


Span = Annotated[str | int | float, AfterValidator(_checked)]
Feed = Annotated[
    str | None,
    Field(min_length=1, description="The name under which the destination records an incremental load."),
]


class IncrementalFiles(Extract):
    incremental: Literal["files"] | None = Field(None, description="Read only the files that are not yet loaded.")
    on_change: Literal["error", "reload", "ignore"] = Field("error", description="For a loaded file that has changed.")
    settle: Span | None = Field(None, description="Leave a file that is younger than this, such as `1m`, for later.")
    feed: Feed = None

    @model_validator(mode="after")
    def _is_incremental(self) -> Self:
        if not self.incremental and (self.settle or self.feed or self.on_change != "error"):
            raise ValueError("`on_change`, `settle` and `feed` go with `incremental: files`")
        return self


class Cursor(Model):
    cursor: str = Field(min_length=1, description="A column of times or whole numbers that grow as rows arrive.")
    lag: Span | None = Field(None, description="How far back to look for late rows; 10m for times with a zone.")


class IncrementalRows(Extract):
    incremental: Cursor | None = Field(None, description="Read only the rows that are not yet loaded.")
    feed: Feed = None

    @model_validator(mode="after")
    def _is_incremental(self) -> Self:
        if self.feed and not self.incremental:
            raise ValueError("`feed` goes with `incremental`")
        if self.incremental and getattr(self, "limit", None) is not None:
            raise ValueError("`limit` cannot go with `incremental`: the cursor would pass the rows that it leaves out")
        return self


class Since(NamedTuple):
    """The rows that a source must give: those at or past `value`, and those with no value. It may give more."""

    column: str
    value: int | datetime
    """A time has no zone. It is in UTC if the column's times have a zone or an offset."""
    form: str
    """What the column held when it was last read: `int`, `date`, `datetime`, `instant`, or `text` for ISO times."""

    @property
    def first_day(self) -> str:
        """Text that sorts before every ISO time from `value` on, whatever its offset."""
        assert isinstance(self.value, datetime)
        return (self.value - timedelta(days=1)).date().isoformat()


class NothingNew(Exception):
    """Ends an incremental run as a success, with nothing written."""


class StateStore(ABC):
    """Where a destination keeps its state, and how that is committed together with its rows.

    A run calls `take_turn` and `read`. If it has rows, it calls `stage` once its writer has prepared, and `confirm`
    once that has committed. Wherever the run is killed, the next `read` must agree with the rows that can be seen.
    """

    label: str

    @abstractmethod
    def take_turn(self) -> None:
        """Wait for other incremental runs into this destination, and keep them out until `close`."""

    @abstractmethod
    def read(self) -> Feeds: ...

    @abstractmethod
    def has_rows(self) -> bool | None:
        """None if the destination does not exist."""

    def is_void(self, feeds: Feeds) -> bool:
        """The state belongs to the rows, and goes when they do."""
        has_rows = self.has_rows() if feeds else True
        return has_rows is None or (not has_rows and any(feed["rows"] for feed in feeds.values()))

    def announce(self, writer: Writer) -> None:  # noqa: B027
        """Before the writer prepares: note its rows, if preparing will show them to readers."""

    @abstractmethod
    def stage(self, feeds: Feeds, writer: Writer) -> None:
        """Make this the state if, and only if, the writer's rows stay."""

    def confirm(self, feeds: Feeds) -> None:  # noqa: B027
        """Do what is left after the writer's commit."""

    @abstractmethod
    def write(self, feeds: Feeds) -> None:
        """Change the state, with no rows."""

    @abstractmethod
    def close(self) -> None: ...

    def _encode(self, feeds: Feeds, **more: Any) -> str:
        import json

        return json.dumps({"version": STATE_VERSION, "feeds": feeds, **more}, separators=(",", ":"))

    def _decode(self, text: str | bytes) -> dict[str, Any]:
        import json

        try:
            document: dict[str, Any] = json.loads(text)
            if document["version"] > STATE_VERSION:
                message = f"its state has version {document['version']}, which a later release of Brewery wrote"
                raise OutsideError(message, Place(self.label), "Upgrade Brewery.")
            if all(isinstance(feed["rows"], int) for feed in document["feeds"].values()):
                return document
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise UnknownState("its state is damaged", self.label)

    def _overtaken(self) -> OutsideError:
        return OutsideError("another run loaded it meanwhile, so this one wrote nothing", Place(self.label))


class UnknownState(OutsideError):
    def __init__(self, reason: str, label: str, candidates: Sequence[Feeds] = ()) -> None:
        """`candidates` are the states of which one holds, if that much is known."""
        self.candidates = candidates
        hint = "Restore it from a backup. Or remove the rows, run `brewery state --reset`, and load everything again."
        super().__init__(f"cannot tell what has been loaded: {reason}", Place(label), hint)
