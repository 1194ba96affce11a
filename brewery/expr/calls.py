"""Builds calls, and follows the origin of text through them, so that a later cast knows how the result is written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from brewery.expr.tree import Checked, Kernel, KernelCall, Node, Value
from brewery.lazy import pl
from brewery.schema import STR, Column, Sample, Type, mix, own_text


def call(
    type: Type, kernel: Kernel, *args: Node, options: Mapping[str, Any] | None = None, **traits: Any
) -> KernelCall:
    """`traits` are further fields of `KernelCall`."""
    options, column = options or {}, Column(type)
    sampled = [arg.column for arg in args if arg.column.sample and arg.type.is_string]
    if type == STR and sampled:
        samples = [each.sample for each in sampled if each.sample]
        sample = mix(samples)
        if not traits.get("keeps_text"):
            sample = sample.changed(lambda part: part.as_text(cache(partial(_on_sample, kernel, args, options, part))))
        own = [arg for arg in args if arg.type == STR and not arg.column.sample and _may_hold_marks(arg)]
        texts = [arg.value for arg in own if isinstance(arg, Value) and traits.get("keeps_text")]
        is_json = sample.is_json and len(texts) == len(own)  # As in `coalesce(tags, '[1,2]')`.
        sample = mix([sample, own_text(*texts)._replace(is_json=is_json)]) if own else sample
        column = Column(STR, sample, declared=all(each.declared for each in sampled))
    return KernelCall(column, kernel=kernel, args=args, options=options, **traits)


def _may_hold_marks(text: Node) -> bool:
    """Whether text that the job wrote could be, or be part of, a number with marks or a date."""
    return not isinstance(text, Value) or any(mark in (text.value or "") for mark in ".,-/")


def _on_sample(kernel: Kernel, args: Sequence[Node], options: Mapping[str, Any], part: Sample) -> list[str]:
    """Run the kernel on the sampled values of one origin."""
    texts = {
        arg: next((each for each in sample.by_origin if each.origin == part.origin), sample).values()
        for arg in args
        if (sample := arg.column.sample)
    }
    if not (height := min(map(len, texts.values()))):
        return []
    columns = [
        pl.Series(
            texts[arg][:height] if arg in texts else [arg.value if isinstance(arg, Value) else ""], dtype=pl.String
        )
        for arg in args
    ]
    result = kernel(*columns, **options)
    return [text for text in (result.values if isinstance(result, Checked) else result).to_list() if text]
