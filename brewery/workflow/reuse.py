"""Decides which steps of an earlier run a resumed run takes over, and which it runs again.

A success is reused only if nothing before it runs again. Suppose that `load` failed under `on_failure: continue`, and
`publish` then succeeded. Both run again, or else what was published would lack the rows of `load`.

The items of a mapped step do not depend on each other, except that a later upsert must win over an earlier one. So if
Monday's file failed and Tuesday's was upserted, both run again, in that order.

A step that has appended rows cannot simply run again, since the rows would be there twice. The user must choose.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from brewery.workflow.history.records import APPENDED, TOP, StepRecord
from brewery.workflow.model import Workflow, WorkflowStep
from brewery.workflow.resume import AppendsAgain, EarlierRun


def step_key(parent: str, name: str) -> str:
    return f"{parent}/{name.replace('%', '%25').replace('/', '%2F')}".removeprefix("/")


def reusable(workflow: Workflow, earlier: EarlierRun) -> dict[str, StepRecord]:
    """The steps and instances to take over, by key. `on_failure` steps never are. Raises `AppendsAgain`."""
    search = _Search(earlier.steps)
    if search.in_list(workflow.steps, TOP):
        search.in_list(workflow.on_success, TOP)
    elif workflow.rollback:  # What had succeeded was undone.
        return {}
    found = {record.key: record for record in search.found}
    enabled = {step_key(TOP, step.name) for step in (*workflow.steps, *workflow.on_success) if step.enabled}
    appended = [each for each in earlier.steps if each.result.get(APPENDED) and each.key.split("/")[0] in enabled]
    repeated = [each for each in appended if each.key not in found]
    if repeated and earlier.appended != "again":
        refusal = AppendsAgain(workflow.file, earlier.run.id or 0, repeated)
        if not (earlier.appended == "keep" and refusal.can_keep):
            raise refusal
        found |= {each.key: each for each in repeated}
    return found


class _Search:
    """Each method adds to `found`, and returns whether nothing in its part of the run has to run again."""

    def __init__(self, earlier: Iterable[StepRecord]) -> None:
        self.found: list[StepRecord] = []
        self._records = {record.key: record for record in sorted(earlier, key=lambda record: record.position)}
        # A resumed run that was cut short may hold a step without the group around it, so the tree comes from the keys.
        self._children = defaultdict[str, dict[str, None]](dict)
        for key in sorted(self._records, key=lambda key: key.count("/")):
            while key:
                parent = key.rpartition("/")[0]
                self._children[parent][key], key = None, parent

    def in_list(self, steps: Sequence[WorkflowStep], parent: str) -> bool:
        again: set[str] = set()
        for step in steps:
            if again.intersection(step.upstream) or not self._in_step(step, step_key(parent, step.name)):
                again.add(step.name)
        return not again

    def _in_step(self, step: WorkflowStep, key: str) -> bool:
        if not step.for_each or self._in_items(step, key):
            # A skipped step gets its `when` asked again, but no step that depends on it has run.
            was_skipped = key in self._records and self._records[key].state == "skipped"
            return self._take(step, key) or was_skipped or not step.enabled
        return False

    def _in_items(self, step: WorkflowStep, mapped: str) -> bool:
        is_whole = True
        for key in self._children[mapped]:
            if is_whole or not self._has_upserted(key):
                is_whole &= self.in_list(step.steps, key) and self._take(step, key)
        return is_whole

    def _take(self, step: WorkflowStep, key: str) -> bool:
        record = self._records.get(key)
        if record is None or (record.state, record.kind) != ("succeeded", step.kind):
            return False
        self.found.append(record)
        return True

    def _has_upserted(self, key: str) -> bool:
        record = self._records.get(key)
        if record and record.kind == "job" and record.result.get("upserted"):
            return True
        return any(map(self._has_upserted, self._children[key]))
