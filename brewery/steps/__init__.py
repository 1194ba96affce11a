"""One declaration for each operation. A step checks columns and types, and plans; the `ops` do the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from brewery.declarations.registry import Registry

if TYPE_CHECKING:
    from brewery.steps.base import Step

STEPS: Registry[type[Step]] = Registry(
    "brewery.steps",
    {
        "select": "brewery.steps.columns:Select",
        "drop": "brewery.steps.columns:Drop",
        "rename": "brewery.steps.columns:Rename",
        "cast": "brewery.steps.cast:Cast",
        "filter": "brewery.steps.expressions:Filter",
        "calculate": "brewery.steps.expressions:Calculate",
        "fill_null": "brewery.steps.missing:FillNull",
        "drop_nulls": "brewery.steps.missing:DropNulls",
        "trim": "brewery.steps.text:Trim",
        "clean": "brewery.steps.text:Clean",
        "text_to_rows": "brewery.steps.text:TextToRows",
        "explode": "brewery.steps.nested:Explode",
        "flatten": "brewery.steps.nested:Flatten",
        "sample": "brewery.steps.sample:SampleRows",
        "check": "brewery.steps.check:Check",
        "sort": "brewery.steps.order:Sort",
        "deduplicate": "brewery.steps.order:Deduplicate",
        "limit": "brewery.steps.order:Limit",
        "aggregate": "brewery.steps.aggregate:Aggregate",
        "window": "brewery.steps.window:Window",
        "join": "brewery.steps.join:Join",
        "merge": "brewery.steps.stack:Merge",
        "union": "brewery.steps.stack:Union",
        "pivot": "brewery.steps.reshape:Pivot",
        "unpivot": "brewery.steps.reshape:Unpivot",
        "transpose": "brewery.steps.reshape:Transpose",
        "pour": "brewery.steps.pour:Pour",
        "script": "brewery.steps.script:Script",
        "call": "brewery.steps.call:Call",
    },
)
