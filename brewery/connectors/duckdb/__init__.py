"""DuckDB files. Rows go in and out as Parquet, and only the coordinator loads DuckDB."""
