"""What a user may say about a CSV source. Whatever is left unsaid, `layout` settles from the file."""

from __future__ import annotations

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from brewery.connectors.csv.layout import ReadOptions
from brewery.connectors.files.source import Encoding, TableConnection


class CsvConnection(TableConnection):
    delimiter: str | None = Field(
        None, description="The character between cells, or `tab`. By default, the header shows it."
    )
    quotechar: str | None = Field('"', description="The character around quoted cells. Null switches quoting off.")
    escapechar: str | None = Field(None, description="A character that makes the next one plain text, such as `\\`.")
    encoding: Encoding = "utf-8"
    comment: str | None = Field(None, min_length=1, description="A line that starts with this is skipped.")
    pad_short_rows: bool = Field(False, description="Whether a row with too few cells is filled with missing values.")
    null_values: list[str] = Field([], description="Cells that count as missing besides empty ones, such as `NA`.")
    lineterminator: str | None = Field(None, description="Accepted for Hydra's sake; every line end is read.")
    strict_schema: bool = Field(False, description="Accepted for Hydra's sake; every row is checked.")

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, value: str | None) -> str | None:
        if value is None:
            return None
        return "\t" if value.lower() in ("\\t", "tab") else _one_character(value)

    @field_validator("quotechar", "escapechar")
    @classmethod
    def _check_switchable(cls, value: str | None) -> str | None:
        return _one_character(value) if value else None

    @field_validator("comment")
    @classmethod
    def _check_comment(cls, value: str | None) -> str | None:
        if value and (value[0] in ' "' or set(value) & set("\r\n\0")):
            raise ValueError("must not start with a space or a quote, or hold a line break")
        return value

    @field_validator("null_values", mode="before", json_schema_input_type=list[str | float] | str | float)
    @classmethod
    def _list_null_values(cls, value: Any) -> Any:
        if isinstance(value, list) and any(item is None or isinstance(item, bool) for item in value):
            raise ValueError('must hold only text; put quotes around words such as "NULL" and "false"')
        return [value] if isinstance(value, str | int | float) else value

    @model_validator(mode="after")
    def _characters_differ(self) -> Self:
        for one, other in (("delimiter", "quotechar"), ("delimiter", "escapechar"), ("delimiter", "comment")):
            if (mark := getattr(self, one)) and mark == getattr(self, other):
                raise ValueError(f"`{one}` and `{other}` cannot both be {mark!r}")
        return self

    def read_options(self) -> ReadOptions:
        return ReadOptions(
            delimiter=self.delimiter,
            quote=self.quotechar,
            escape=None if self.escapechar == self.quotechar else self.escapechar,  # Doubling needs no escape.
            encoding=self.encoding,
            skip_rows=self.skip_rows,
            header=self.header,
            header_rows=self.header_rows,
            skip_footer=self.skip_footer,
            comment=self.comment,
            pad_short_rows=self.pad_short_rows,
            null_values=tuple(self.null_values),
            trusts_quotes=bool(self.quotechar) and "quotechar" in self.model_fields_set,
        )


def _one_character(value: str) -> str:
    if len(value) != 1 or not value.isascii() or value in "\r\n\0":
        raise ValueError("must be one ASCII character, and not a line break")
    return value
