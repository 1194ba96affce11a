"""Decides which steps of one list may start. It knows nothing of threads, clocks or what a step does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from typing import Literal

from brewery.workflow.history.records import State
from brewery.workflow.model import WorkflowStep

Verdict = Literal["skipped", "blocked"] | None
"""Why a step must not start, or None if it may."""


class Dag:
    def __init__(self, steps: Sequence[WorkflowStep]) -> None:
        self._steps = {step.name: step for step in steps}
        self._passed_on: dict[str, Verdict] = {}
        self._sorter = TopologicalSorter({step.name: step.depends_on for step in steps})
        self._sorter.prepare()

    @property
    def is_done(self) -> bool:
        return not self._sorter.is_active()

    def ready(self) -> list[tuple[WorkflowStep, Verdict]]:
        """The steps whose last dependency has ended since the last call. Each must be reported as `ended`."""
        return [(self._steps[name], self._verdict(name)) for name in self._sorter.get_ready()]

    def ended(self, name: str, state: State) -> None:
        step = self._steps[name]
        goes_on = state in ("succeeded", "disabled") or (state == "failed" and step.on_failure == "continue")
        own: Verdict = None if goes_on else "skipped" if state == "skipped" else "blocked"
        self._passed_on[name] = self._verdict(name) or own
        self._sorter.done(name)

    def _verdict(self, name: str) -> Verdict:
        verdicts = {self._passed_on[each] for each in self._steps[name].depends_on}
        return "blocked" if "blocked" in verdicts else "skipped" if "skipped" in verdicts else None


def overall(states: Iterable[State]) -> State:
    """The state of a run, a group or a mapped step, from those of its parts."""
    found = set(states)
    worst_first: tuple[State, ...] = ("cancelled", "failed", "blocked")
    return next((state for state in worst_first if state in found), "succeeded")
