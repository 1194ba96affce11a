"""Fixed-width text: each column has its own stretch of every line."""
