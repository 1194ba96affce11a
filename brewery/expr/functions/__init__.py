"""The functions of the language, a module for each family. Importing them fills the table of signatures."""

from brewery.expr.functions import across, arithmetic, conversions, dates, digests, logic, mappings, nested, strings

__all__ = ["across", "arithmetic", "conversions", "dates", "digests", "logic", "mappings", "nested", "strings"]
