"""The formats that file names promise. Other programs go by the name, so an output must not break that promise."""

from __future__ import annotations

from brewery.storage.compression import content_suffix

_SUFFIXES = {
    "CSV": ".csv .tsv",
    "JSON": ".json .jsonl .ndjson",
    "Parquet": ".parquet .parq .pq",
    "SQLite": ".db .sqlite .sqlite3",
    "DuckDB": ".duckdb .ddb",
    "a workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "an archive other than .gz or .zst": ".zip .bz2 .xz .lzma .lz4 .br .7z .rar .tar .tgz",
    "another format": ".arrow .avro .docx .feather .h5 .htm .html .orc .pdf .pkl .xml",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def require_fitting_name(name: str, written: str, keys: str) -> None:
    """Raise ValueError if the extension belongs to another format. One that promises none, such as `.txt`, passes."""
    suffix = content_suffix(name)
    if (promised := _FORMATS.get(suffix, written)) != written:
        raise ValueError(f"a name ending in {suffix} stands for {promised}, but this writes {written}; change {keys}")
