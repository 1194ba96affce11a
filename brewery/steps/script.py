"""The step that runs a few lines of Python."""

from __future__ import annotations

import json
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from brewery.declarations.model import ByName, Code, Names
from brewery.errors import JobError, OutsideError
from brewery.functions.elementwise import is_elementwise
from brewery.functions.script import ColumnScript, Conform, ElementwiseScript, RowScript, types_column
from brewery.functions.script_code import compile_script
from brewery.functions.values import shared_type
from brewery.ops.rows.convert import Convert
from brewery.ops.shuffle.blocks import Block
from brewery.plan.exchange import annotate, collect
from brewery.plan.groups import aggregate
from brewery.plan.table import Table
from brewery.schema import STR, Column, Type, text_made_from
from brewery.schema.notations import has_decimal_commas
from brewery.schema.types import parse_type
from brewery.steps.base import Example, Step
from brewery.steps.cast import TYPE_NAMES, CastTarget, type_name

OutputType = Annotated[
    str,
    AfterValidator(lambda name: "any" if name.lower() == "any" else type_name(name)),
    WithJsonSchema({"anyOf": [{"enum": ["any"]}, TYPE_NAMES]}),
]


class Script(Step):
    """Compute columns with Python code. Each input is a variable, and the code must assign each output.

    - In `vectorized` mode, each input is a pandas Series, so you need the `pandas` extra. Code that only does
      arithmetic, comparisons, rounding and `np.where` on numbers runs on all cores. Other code runs on one, and its
      input columns must fit in memory.
    - In `row` mode, each input is one value, or `None` if it is missing. An exception makes a bad row. Arithmetic on a
      missing number gives a missing result, and a comparison with one is false. An empty uncast cell acts as `''`
      where the code needs text, or compares it with `''`. For these, the row may run twice.
    - A value that cannot be cast to its output's type makes a bad row. `any` takes the type that the values share, or
      else text. A `datetime` output has the offset or zone of the first input that has one.
    - The code can use `pd`, `np`, `math`, `re`, the job's `params` and plain built-ins such as `len`. Imports,
      `global`, `open`, `eval` and names that start with `__` are refused, but this is no sandbox.
    """

    op = "script"
    example = Example(
        "beer,abv\nOwl,7.5\nFox,4.5\n",
        "- cast: {mapping: {abv: float}}\n- script:\n    mode: row\n    inputs: [abv]\n    outputs: {band: str}\n"
        "    code: band = 'strong' if abv >= 6 else 'light'",
        "beer,abv,band\nOwl,7.5,strong\nFox,4.5,light\n",
    )

    code: Code = Field(description="The Python statements.")
    outputs: ByName[OutputType] = Field(description="Each column to add or overwrite, and its cast type or `any`.")
    inputs: Names = Field([], description="The columns that the code reads.")
    mode: Literal["vectorized", "row"] = Field("vectorized", description="Whether the code gets columns or rows.")

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        try:
            compile_script(self.code, self.inputs, self.outputs)
        except JobError as error:
            raise ValueError(str(error)) from None
        return self

    def plan(self, table: Table) -> Table:
        table = table.reading(self.inputs)
        script = compile_script(self.code, self.inputs, self.outputs)
        reads = script.reads
        if (self.mode == "vectorized" or "pd" in reads) and not find_spec("pandas"):
            raise OutsideError("this script needs pandas", hint="Install it: pip install 'brewery-etl[pandas]'")

        zoned = [type._replace(unit="us") for name in self.inputs if (type := table.schema[name].type).is_instant]
        # The values settle the scale of a bare decimal, as they settle the type of `any`.
        outputs = {
            name: None if kind in ("any", "decimal") else zoned[0] if kind == "datetime" and zoned else parse_type(kind)
            for name, kind in self.outputs.items()
        }
        typed = {name: type for name, type in outputs.items() if type}
        untyped = [name for name in outputs if name not in typed]
        settings = (
            self.code,
            list(dict.fromkeys(self.inputs)),
            outputs,
            dict(table.context.params) if "params" in reads else {},
            has_decimal_commas(table.schema[name] for name in self.inputs),
        )

        texts: dict[str, Column] = {}
        for name in outputs:
            texts |= dict.fromkeys([types_column(name), name] if name in untyped else [name], Column(STR))
        made = text_made_from(table.schema[name] for name in self.inputs)
        columns = texts | {name: made if type == STR else Column(type) for name, type in typed.items()}
        if self.mode == "row":
            cells = [name for name in self.inputs if table.schema[name].is_uncast and table.schema[name].from_cells]
            table = table.adding(RowScript(*settings, cells), columns)
        elif is_elementwise(script, {name: table.schema[name].type for name in self.inputs}, outputs, settings[3]):
            table = table.adding(ElementwiseScript(*settings), columns)
        else:
            numbers = {name: type for name, type in typed.items() if type.kind in ("int", "float")}
            answers = texts | dict.fromkeys(numbers, Column(STR, from_cells=True))
            # Which outputs are read early depends on the batch, and the record of a rejected row would show that.
            early = {} if table.context.keeps_rejects else numbers
            table = annotate(table, [], self.inputs, ColumnScript(*settings), answers, early)
            table = table.adding(Conform(typed), columns)
        table = _settle_types(table, untyped, made) if untyped else table
        for name in [name for name, kind in self.outputs.items() if kind == "decimal"]:
            table = table.after(partial(CastTarget(type="decimal").plan, name))
        return table


def _settle_types(table: Table, names: list[str], as_text: Column) -> Table:
    """Cast each output of type `any` to the type that all of its values share."""

    def convert(table: Table, found: Block) -> Table:
        for name in names:
            type = shared_type(Type.from_message(json.loads(text)) for text in found.texts(types_column(name)) if text)
            table = table.adding(Convert(name, type, exact=True), {name: as_text if type == STR else Column(type)})
        return table.without_hidden()

    return collect(table, aggregate(table, list(map(types_column, names)), []), "kinds of value", convert)
