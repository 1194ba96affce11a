"""Writes steps.md from the step declarations. Run it with `make docs`."""

import inspect
import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from brewery.steps import STEPS
from brewery.steps.base import Step
from brewery.steps.cast import Cast, CastTarget

PAGE = Path(__file__).with_name("steps.md")
INTRODUCTION = """\
<!-- Written by make_steps.py from the step declarations. Edit those, and run `make docs`. -->
# Steps

A [job](manifests.md) lists its steps under `steps:`, in any order. Rows and columns keep their order unless a step says
otherwise. You can write a list of columns as `[a, b]` or as `a, b`. [Types and values](values.md) has the rules that
all steps share.
"""


def reference() -> str:
    steps = [step for step in STEPS.values() if step.__module__.startswith("brewery.")]
    contents = " · ".join(f"[{step.op}](#{step.op})" for step in steps)
    return "\n".join([INTRODUCTION, contents, "", *map(section, steps)])


def section(step: type[Step]) -> str:
    """What the step does and an example, then its parameters, then the rest of its docstring."""
    summary, _, details = inspect.getdoc(step).partition("\n\n")
    example = step.example
    tables = {"Input": example.input, "Source `other`": example.right, "Output": example.output}
    tables = {heading: text for heading, text in tables.items() if text}
    cells = ("<br>".join(f"`{line}`" for line in text.splitlines()) for text in tables.values())
    return "\n".join(
        [
            f"## {step.op}\n\n{summary}\n",
            f"```yaml\n{example.steps.rstrip()}\n```\n",
            f"| {' | '.join(tables)} |\n|{'---|' * len(tables)}\n| {' | '.join(cells)} |\n",
            keys_of(step, "Parameter"),
            *([keys_of(CastTarget, "Key of a column")] if step is Cast else []),
            *([f"{details}\n"] if details else []),
        ]
    )


def keys_of(model: type[BaseModel], heading: str) -> str:
    fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
    rows = (f"| `{field.alias or name}` | {default_of(field)} | {meaning_of(field)} |\n" for name, field in fields)
    return f"| {heading} | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def meaning_of(field: FieldInfo) -> str:
    """Its description, and the words to choose from if it takes one of a few."""
    kinds = (field.annotation, *get_args(field.annotation))
    words = [f"`{word}`" for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    if not words:
        return field.description
    first, _, rest = field.description.partition(". ")
    return f"{first.removesuffix('.')}: {', '.join(words[:-1])} or {words[-1]}. {rest}".rstrip()


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default in (None, [], {}) else f"`{default if isinstance(default, str) else json.dumps(default)}`"


if __name__ == "__main__":
    PAGE.write_text(reference())
