"""Accounts for every row of a run, and decides when bad ones end it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from brewery.coordinator.run.origins import Origins
from brewery.errors import DataError, Place
from brewery.ops.work import LINE_BITS, SHOWN_VIOLATIONS, BadRow, Tally
from brewery.wire.messages import Instruction, Program, Result, Task

if TYPE_CHECKING:
    from brewery.connectors.base import Reader
    from brewery.coordinator.run.increment import RejectSink


class Ledger:
    def __init__(self) -> None:
        self.origins = Origins()
        self.counts: Counter[str] = Counter()
        self.rejects: RejectSink | None = None
        self.good_rows: Counter[Reader | None] = Counter()
        """For each source, its rows that were neither blank nor rejected."""
        self._sources: dict[int, Reader] = {}
        """The source that each task read, by the task's serial number."""
        self._tallies: dict[Instruction, dict[str, Tally]] = defaultdict(dict)
        self._bad_row: BadRow | None = None
        self._violations: dict[tuple[str | None, str], tuple[int, list[int]]] = {}

    @property
    def will_fail(self) -> bool:
        """Whether the run is bound to fail. It then goes on only to find the first bad row, or to count violations."""
        return bool(self._bad_row or self._violations)

    def enter(self, task: Task, result: Result, source: Reader | None = None) -> None:
        if source:
            self._sources[task.serial] = source
            self.good_rows[source] += result.counts.get("read", 0) - result.counts.get("skipped", 0)
        self.origins.add(task.serial, task.piece.segments, result.scan.lines, is_whole=not result.has_more)
        self.counts.update(result.counts)
        for step, rule, rows, origins in result.violations:
            count, first = self._violations.get((step, rule), (0, []))
            self._violations[step, rule] = count + rows, sorted(first + origins)[:SHOWN_VIOLATIONS]

        stopping = [bad_row for bad_row in result.bad_rows if bad_row.fatal] if self.rejects else result.bad_rows
        if stopping:
            self._bad_row = min(
                [self._bad_row, *stopping] if self._bad_row else stopping, key=lambda bad_row: bad_row[:2]
            )
        elif self.rejects and result.bad_rows:
            self.rejects.add(result.bad_rows)
            for serial, count in Counter(bad_row.origin >> LINE_BITS for bad_row in result.bad_rows).items():
                self.good_rows[self._sources.get(serial)] -= count

    def expect(self, instructions: Iterable[Instruction]) -> None:
        """Have these ops judge the stage, even if no row reaches them."""
        for instruction in instructions:
            self._tallies.setdefault(instruction, {})

    def add_tallies(self, result: Result, program: Program) -> None:
        for tally in result.tallies:
            totals = self._tallies[program.instructions[tally.channel]]
            totals[tally.kind] = totals[tally.kind] + tally if tally.kind in totals else tally

    def raise_bad_row(self) -> None:
        if bad_row := self._bad_row:
            raise DataError(
                bad_row.reason, self.origins.place(bad_row.origin, bad_row.column, bad_row.step), bad_row.hint
            )

    def raise_objection(self) -> None:
        """At the end of a stage, let each op judge what it has tallied."""
        tallies, self._tallies = self._tallies, defaultdict(dict)
        found = [(step, objection) for (op, step), totals in tallies.items() if (objection := op.conclude(totals))]
        if found:
            step, (reason, hint, column, origin) = min(found, key=lambda each: (each[1].origin or 0, each[1].reason))
            place = Place(column=column, step=step) if origin is None else self.origins.place(origin, column, step)
            raise DataError(reason, place, hint)

    def raise_violations(self) -> None:
        lines = [
            f"{count:,} {'row breaks' if count == 1 else 'rows break'} the rule {rule}, in step {step}; "
            f"{'first at' if count > len(origins) else 'at'} {self._list(origins)}"
            for (step, rule), (count, origins) in sorted(
                self._violations.items(), key=lambda item: (item[1][1], item[0])
            )
        ]
        if lines:
            hint = "To set such rows aside and load the rest, add pipeline.rejects."
            raise DataError("\n  ".join(["a check failed:", *lines]), Place(), hint)

    def _list(self, origins: list[int]) -> str:
        by_label: dict[tuple[str, str], list[str]] = defaultdict(list)
        for label, line, unit in map(self.origins.locate, origins):
            by_label[label, unit].append(str(line))
        return "; ".join(
            f"{label}, {unit}{'s' * (len(lines) > 1)} {', '.join(lines)}" for (label, unit), lines in by_label.items()
        )
