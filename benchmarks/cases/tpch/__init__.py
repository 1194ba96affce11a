"""The 22 queries of TPC-H, with the parameters that its specification gives for validation, and with no row limits.

They are derived from the TPC-H benchmark of the Transaction Processing Performance Council. Their times are not
audited TPC results, and cannot be compared with any.
"""

from benchmarks.cases import FORMATS
from benchmarks.cases.tpch import flat, nested

QUERIES = sorted([*flat.QUERIES, *nested.QUERIES], key=lambda query: query.number)
CASES = [query.case(format) for query in QUERIES for format in FORMATS]
