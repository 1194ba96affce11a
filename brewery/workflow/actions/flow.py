"""The actions that touch nothing outside the run."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from brewery.cancellation import sleep
from brewery.declarations.model import Code
from brewery.errors import NOWHERE, JobError
from brewery.manifest.document import node_of
from brewery.manifest.parameters import ParameterType, convert
from brewery.workflow.actions.base import Action, Context, Result
from brewery.workflow.model import Seconds

ParameterName = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class LogAction(Action):
    message: Code | None = None

    def run(self, context: Context) -> Result:
        context.log((self.message or "").rstrip("\n"))
        return {}


class Delay(Action):
    seconds: Seconds = Field(1, validation_alias=AliasChoices("seconds", "duration"))

    def run(self, context: Context) -> Result:
        sleep(self.seconds)
        return {}


class SetParam(Action):
    results = ("name", "value")
    exists: ClassVar[bool] = False

    name: ParameterName
    value: Any
    type: ParameterType = "any"

    def check(self) -> None:
        self._converted()

    def run(self, context: Context) -> Result:
        if self.exists and self.name not in context.run_time_params:
            raise JobError(f"no step before this one has set {self.name!r}", hint="Create it with set_param.")
        if not self.exists and self.name in context.run_time_params:
            raise JobError(f"parameter {self.name!r} is set already", hint="Change it with assign_param.")
        return {"name": self.name, "value": self._converted()}

    def _converted(self) -> Any:
        value = convert(node_of(self.value, NOWHERE), self.type, self.name).plain()
        # A float such as `1.10` is kept as text, to keep its spelling. `join` turns a `Template` into a plain string,
        # so that later steps treat all of it as one value.
        is_spelled = isinstance(value, float) and str(value) != repr(float(value))
        return "".join(str(value)) if is_spelled or isinstance(value, str) else value


class AssignParam(SetParam):
    exists = True


class Condition(Action):
    results = ("name", "value")

    name: ParameterName | None = None
    mode: Literal["expr", "structured"] = "expr"
    expr: Code | None = None
    left: Any = None
    op: Literal["==", "!=", "<", "<=", ">", ">=", "contains"] = "=="
    right: Any = None

    @model_validator(mode="after")
    def _fits_mode(self) -> Self:
        given = self.model_fields_set
        if self.mode == "expr" and not self.expr:
            raise ValueError("give `expr`, or `mode: structured` with `left`, `op` and `right`")
        if self.mode == "structured" and not {"left", "right"} <= given:
            raise ValueError("mode structured needs `left` and `right`")
        return self

    def check(self) -> None:
        from brewery.workflow.conditions import parse_condition

        if self.mode == "expr" and self.expr:
            parse_condition(self.expr)

    def run(self, context: Context) -> Result:
        from brewery.workflow.conditions import compare, holds

        if self.mode == "expr":
            value = holds(self.expr or "")
        elif self.op == "contains":
            value = compare(self.right, "in", self.left)
        else:
            value = compare(self.left, self.op, self.right)
        name = self.name or context.step
        context.log(f"{name} is {str(value).lower()}")
        return {"name": name, "value": value}
