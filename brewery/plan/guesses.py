"""What the attempts at one job have learned about the types that it infers.

The first attempt guesses from the samples, and proves each guess as it works. If it fails for any reason that a wrong
guess could explain, a survey reads all the rows and settles every column at once, so the next attempt is the last.
Where a guess would be unsafe, the survey comes first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from brewery.plan.nodes import PlanNode, SideNode, SinkNode, transform

if TYPE_CHECKING:
    from brewery.schema.evidence import Evidence


class SurveyNeeded(Exception):
    """Ends the planning of an attempt. Running `node` fills in the evidence that the next one needs."""

    def __init__(self, node: PlanNode) -> None:
        self.node = transform(node, _without_outputs)

    def starting_from(self, leaf: PlanNode, rows: PlanNode) -> SurveyNeeded:
        """A side plan cannot run without the rows that its leaf stands for."""
        return SurveyNeeded(
            transform(self.node, lambda node, inputs: rows if node is leaf else node.with_inputs(inputs))
        )


def _without_outputs(node: PlanNode, inputs: list[PlanNode]) -> PlanNode:
    return inputs[0] if isinstance(node, SinkNode | SideNode) else node.with_inputs(inputs)


class Guesses:
    """The steps that infer types are known by their numbers, in the order in which they are planned."""

    def __init__(self, *, moves_rows: bool = False, may_guess: bool = True) -> None:
        self.moves_rows = moves_rows
        """False if the job is only checked or explained, for which any guess will do."""
        self.may_guess = may_guess
        self.guessed: dict[int, Mapping[str, Evidence]] = {}
        self.proved: dict[int, Mapping[str, Evidence]] = {}
        self.planned = 0
        """How many such steps the present attempt has planned."""

    @property
    def are_open(self) -> bool:
        return any(number not in self.proved for number in self.guessed)

    @property
    def were_right(self) -> bool:
        return not self.are_open and all(
            evidence.standing == self.proved[number][name].standing
            for number, columns in self.guessed.items()
            for name, evidence in columns.items()
        )
