"""Window functions: values that depend on the neighbours of a row."""
