"""The expression language of `filter` and `calculate`.

`tokens` and `syntax` turn text into a tree of calls, and `expression` turns that into the typed nodes of `node`.
Each operation states its type rule and its kernel once, in `arithmetic`, `logic`, `strings`, `dates` or `columns`;
the rules that they share are in `operands`.

Text is parsed and never run as Python. Types are checked without loading Polars.
"""

from brewery.expr.expression import Across, Expression, check_syntax, columns_in
from brewery.expr.node import Trouble
from brewery.expr.strings import check_pattern, grouped, matching

__all__ = ["Across", "Expression", "Trouble", "check_pattern", "check_syntax", "columns_in", "grouped", "matching"]
