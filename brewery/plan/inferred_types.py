"""Plans the types that text columns are found to have. `guesses` tells how a run comes to be sure of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from brewery.connectors.base import Source
from brewery.ops.rows.infer import Prove, Survey, Witnesses
from brewery.ops.work import Emitted
from brewery.piece import read_message
from brewery.plan.guesses import SurveyNeeded
from brewery.plan.nodes import MapNode, ScanNode, SelectNode, SideNode, SinkNode
from brewery.plan.table import Table
from brewery.schema import STR, Column, Sample, Schema, title
from brewery.schema.evidence import Evidence, Verdict, kinds_for

_LISTED_NAMES = 20


def uncast_text(schema: Schema, besides: Collection[str] = ()) -> dict[str, Evidence]:
    """The columns that may turn out to have another type, each with no evidence yet."""
    return {
        name: Evidence(column.sample.thousands, kinds_for(title(name)))
        for name, column in schema.items()
        if column.sample and column.type == STR and column.is_uncast and not column.is_json and name not in besides
    }


def untyped_text(schema: Schema, source: Source) -> dict[str, Evidence]:
    """Return the uncast columns that are text only because their format has no better type, as JSON has no dates."""
    return {
        name: evidence if schema[name].from_cells else evidence._replace(kinds=("date", "datetime"))
        for name, evidence in uncast_text(schema).items()
        if schema[name].from_cells or source.type == "json"
    }


def sample_of(table: Table, name: str) -> Sample:
    sample = table.schema[name].sample
    assert sample
    return sample


def sampled(table: Table, columns: Mapping[str, Evidence]) -> dict[str, Evidence]:
    return {name: evidence.with_values(sample_of(table, name).values()) for name, evidence in columns.items()}


def has_true_samples(table: Table) -> bool:
    """Whether the sampled values are sure to be among the rows, and so count as evidence."""
    node = table.node
    while isinstance(node, SelectNode | SideNode | SinkNode) or (
        isinstance(node, MapNode)
        and node.op.keeps_rows
        and not (node.op.can_fail and table.context.keeps_rejects)
        and not any(column.is_uncast for column in node.columns.values())
    ):
        (node,) = node.inputs
    return isinstance(node, ScanNode)


def settle(table: Table, columns: Mapping[str, Evidence], *, may_guess: bool = True) -> Mapping[str, Evidence]:
    """Return the evidence that this attempt is to go by, or raise `SurveyNeeded`."""
    guesses = table.context.guesses
    number, guesses.planned = guesses.planned, guesses.planned + 1
    if number in guesses.proved or not columns:
        proved = {name: guesses.proved[number].get(name, evidence) for name, evidence in columns.items()}
        _note_changes(table, guesses.guessed.get(number, {}), proved)
        return proved
    is_true = has_true_samples(table)
    if guesses.may_guess and ((is_true and may_guess) or not guesses.moves_rows):
        guesses.guessed[number] = sampled(table, columns)
        return guesses.guessed[number]

    found = guesses.proved[number] = sampled(table, columns) if is_true else dict(columns)

    def receive(output: Emitted) -> None:
        name, texts = read_message(Witnesses, output.data)
        for text in texts:
            found[name] = found[name].with_value(text)

    if unsettled := {name: evidence for name, evidence in found.items() if not evidence.is_text}:
        raise SurveyNeeded(table.then(Survey(unsettled), {}, receive).node)
    return found


def with_types(table: Table, columns: Mapping[str, Evidence]) -> Table:
    """Give the columns the types that the evidence shows, and say so in the summary."""
    verdicts = {name: evidence.verdict(title(name), sample_of(table, name)) for name, evidence in columns.items()}
    for note in (*_type_notes(verdicts), *filter(None, (verdict.note for verdict in verdicts.values()))):
        table.note(note)
    for name, evidence in columns.items():
        candidate, column = verdicts[name].candidate, table.schema[name]
        if not evidence.is_text:
            typed = {name: Column(candidate.type, from_cells=column.from_cells)} if candidate else {}
            table = table.adding(Prove(name, candidate, evidence), typed)
    return table


def _note_changes(table: Table, guessed: Mapping[str, Evidence], proved: Mapping[str, Evidence]) -> None:
    for name in (name for name in guessed if name in proved):
        before, after = (each[name].verdict(name, sample_of(table, name)).type for each in (guessed, proved))
        if before.kind != after.kind:
            table.note(f"column {title(name)!r} looked like {before} in the first rows, but all rows make it {after}")


def _type_notes(verdicts: Mapping[str, Verdict]) -> Iterable[str]:
    names: dict[str, list[str]] = {}
    for name, verdict in verdicts.items():
        if verdict.candidate:
            names.setdefault(str(verdict.type), []).append(repr(title(name)))
    for type, own in names.items():
        more = f" and {len(own) - _LISTED_NAMES:,} more" if len(own) > _LISTED_NAMES else ""
        yield f"inferred {type}: {', '.join(own[:_LISTED_NAMES])}{more}"
