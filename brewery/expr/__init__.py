"""The expression language of `filter` and `calculate`.

    text ─ tokens, syntax ─→ syntax tree ─ signatures ─→ typed tree ─ program ─→ Polars kernels

Each function of the language is declared once, in `functions`, with its type rule and its kernel. Text is parsed and
never run as Python. Types are checked without loading Polars.
"""

from brewery.expr.expression import Expression, Prerequisite, check_syntax, columns_in
from brewery.expr.patterns import check_pattern, grouped, matching
from brewery.expr.program import FailedRows
from brewery.expr.tokens import without_keys

__all__ = [
    "Expression",
    "FailedRows",
    "Prerequisite",
    "check_pattern",
    "check_syntax",
    "columns_in",
    "grouped",
    "matching",
    "without_keys",
]
