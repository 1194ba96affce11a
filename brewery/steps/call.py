"""The step that calls a user's function by its name."""

from __future__ import annotations

import re
from typing import Any

from pydantic import Field, field_validator

from brewery.declarations.model import ByName, Model
from brewery.functions.pickling import imported
from brewery.plan.functions import Over, call, prepare
from brewery.plan.table import Table
from brewery.steps.base import Example, Step
from brewery.steps.cast import TypeName


class CallOptions(Model):
    over: Over | None = Field(None, description="What the function gets.")
    returns: ByName[TypeName] | None = Field(
        None, description="The types of columns that it makes, where the first rows may not show them."
    )


class Call(Step, CallOptions):
    """Call a Python function on each batch of rows, or on each row. [Python](python.md#functions) has the rules.

    By default, a function gets a row if it is annotated to take a Tea, and otherwise a batch. Brewery looks for the
    module beside the job, as in [examples/call](../examples/call), and then among the installed packages.
    """

    op = "call"
    example = Example(
        "beer,style\nOwl,\nFox,pils\n",
        "- call:\n    function: polars:DataFrame.fill_null\n    args: {value: ale}",
        "beer,style\nOwl,ale\nFox,pils\n",
    )

    function: str = Field(description="The function, as `module:name`.")
    args: dict[str, Any] = Field({}, description="Keyword arguments for it.")

    @field_validator("function")
    @classmethod
    def _is_named(cls, function: str) -> str:
        if ".py:" in function or not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", function):
            raise ValueError("write it as module:name, such as prices:add_total for a function in prices.py")
        return function

    def plan(self, table: Table) -> Table:
        with imported(self.function, table.context.folders.job) as function:
            callee = prepare(function, self.args, self.over)
        return call(table, callee, self.returns)
