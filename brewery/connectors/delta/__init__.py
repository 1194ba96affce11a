"""Delta Lake tables. deltalake reads and commits the log, and our own Parquet code reads and writes the data files."""
