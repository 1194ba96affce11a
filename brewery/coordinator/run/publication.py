"""The outputs of a run, and the order in which they, its rejects and its state are committed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from brewery.cancellation import finish
from brewery.connectors.base import Reader, Writer
from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.delivery import Delivery
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.report import Written
from brewery.coordinator.run.stages import Stages
from brewery.declarations.secrets import mask
from brewery.errors import DataError, Place
from brewery.ops.sides import FILTERED_ASIDE
from brewery.plan.job import Job
from brewery.plan.nodes import Receiver, SinkNode
from brewery.plan.outputs import target_of

if TYPE_CHECKING:
    from brewery.coordinator.run.increment import Increment


class Publication:
    def __init__(
        self, job: Job, ledger: Ledger, budget: Budget, cleanup: ExitStack, increment: Increment | None
    ) -> None:
        self.writers: list[Writer] = []
        self.deliveries: list[Delivery] = []
        self._job, self._ledger, self._cleanup, self._increment = job, ledger, cleanup, increment
        self._budget = budget
        self._published: list[Delivery] = []

    def open(self, sink: SinkNode) -> tuple[Writer, Receiver]:
        if backup := self._job.backup:
            backup.begin(sink.schema, self._cleanup)
        writer = sink.destination.open(sink.schema, self._job.folders)
        self._cleanup.callback(writer.close)
        self.writers.append(writer)
        self.deliveries.append(Delivery(sink, writer, self._ledger, self._budget, backup))
        return writer, self.deliveries[-1]

    def refuse_emptying(self, source: Reader) -> None:
        """A source without rows is most often a failed export. A filter that keeps none is the job's own doing."""
        rejected = self._ledger.rejects.count if self._ledger.rejects else 0
        # After an aggregate, one rejected row stands for many, and so the source's own count does not reach zero.
        has_rows, counts = self._ledger.good_rows[source] > 0, self._ledger.counts
        for delivery in self.deliveries:
            is_filtered = counts["filtered"] or (counts[FILTERED_ASIDE] and not delivery.sink.is_main)
            if not (has_rows and (is_filtered or not rejected)) and delivery.empties_table():
                cause = f"no rows are left once {rejected:,} are rejected" if rejected else "the source has no rows"
                message = f"{cause}, so `replace` would empty {delivery.destination.describe()}"
                hint = "Nothing was changed. If that is intended, set `load.allow_empty` to true."
                if self._ledger.rejects and rejected:
                    hint = f"{self._ledger.rejects.first()}\n  {hint}"
                raise DataError(message, Place(self._job.source.describe()), hint)

    def publish(self, stages: Stages) -> None:
        for delivery in self.deliveries:
            delivery.finish(stages)
        rejects = self._ledger.rejects
        if rejects:
            rejects.prepare(self._ledger.counts["read"], self.writers)
        if self._increment:
            self._increment.announce(self.writers[0])
        for writer in self.writers:
            if self._job.backup:
                self._job.backup.prepare(writer)
            else:
                writer.prepare()
        if self._increment:
            self._increment.stage(self.writers[0], self.deliveries[0].rows)
        finish()
        # Rejects go first: if the run dies in between, no output is published without its rejects.
        if rejects:
            rejects.commit()
        # Tables of one SQLite file share a transaction, so no other output may come between them.
        stores = [target_of(each.destination, self._job.folders).store for each in self.deliveries]
        for _, delivery in sorted(zip(stores, self.deliveries, strict=True), key=lambda pair: stores.index(pair[0])):
            delivery.writer.commit()
            self._published.append(delivery)
        if self._increment:
            self._increment.confirm()
        if rejects:
            rejects.confirm()

    def left_behind(self) -> Iterator[str]:
        """After a failure, say what readers can see of the run."""
        others = [each for each in self.deliveries if each not in self._published]
        if self._published:
            landed = (
                f"{each.destination.describe()} ({each.rows:,} row{'s' * (each.rows != 1)})" for each in self._published
            )
            yield f"Published: {', '.join(landed)}."
        if self._published and others:
            yield f"Not published: {', '.join(each.destination.describe() for each in others)}."
        yield from filter(None, (each.writer.left_behind() for each in others))

    def written(self) -> list[Written]:
        return [
            Written(mask(each.destination.describe(), self._job.secrets), each.rows, each.sink.step)
            for each in sorted(self.deliveries, key=self._position)
        ]

    def _position(self, delivery: Delivery) -> tuple[bool, int]:
        """Its place among the job's outputs. One that needs a pass of its own is opened later than that."""
        declared = (index for index, each in enumerate(self._job.destinations) if each is delivery.destination)
        return delivery.sink.is_main, next(declared, 0)
