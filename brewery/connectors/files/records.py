"""Reading records apart from their file, as `brewery replay` does with those that were rejected and mended."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack

from brewery.connectors.files.readers import FileReader, Form


class RecordFormat(ABC):
    """Each record that it is given is UTF-8, and ends with a line feed."""

    def __init__(self, form: Form) -> None:
        self.form = form

    @abstractmethod
    def lines_in(self, record: bytes) -> int | None:
        """Count a record's lines. Return None unless the text is exactly one record, good or bad."""

    @abstractmethod
    def reader(self, records: Sequence[bytes], label: str, cleanup: ExitStack) -> FileReader:
        """Read these records as one file, whose lines are numbered from 1."""
