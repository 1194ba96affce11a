"""One attempt at a job: it opens the sources, plans, runs the stages, and reports."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from brewery.connectors.base import Reader, Source, Writer
from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.absent_columns import refuse_erasing, refuse_erasing_records, sparing_absent
from brewery.coordinator.run.attempts import JobAttempts, reads_files
from brewery.coordinator.run.budget import Budget, space_at
from brewery.coordinator.run.file_order import open_in_order, refuse_unsure_order
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.lowering import Lowering
from brewery.coordinator.run.pipelines import Stream
from brewery.coordinator.run.publication import Publication
from brewery.coordinator.run.report import Report, Settings, Watcher
from brewery.coordinator.run.stages import Stages
from brewery.coordinator.state.checkpoints import Checkpoints, afresh
from brewery.declarations.secrets import mask
from brewery.errors import JobError, Place
from brewery.plan.job import Job
from brewery.plan.nodes import PlanNode, Receiver, ScanNode, SinkNode
from brewery.plan.planner import plan_job
from brewery.plan.rewrites import rewrite
from brewery.plan.table import PlanContext

if TYPE_CHECKING:
    from brewery.coordinator.run.increment import Increment, OpenRejects, OpenSource
    from brewery.coordinator.run.keys import DryRun
    from brewery.plan.explain import Explanation

READING = "read"
"""The name under which the time spent on pieces themselves is reported."""
_NOTE = "note: "
"""Starts the name of a count that the summary shows as a note."""


class JobRun:
    def __init__(
        self,
        job: Job,
        executor: Executor,
        settings: Settings,
        watcher: Watcher | None,
        cleanup: ExitStack,
        attempts: JobAttempts,
        increment: Increment | None,
        open_rejects: OpenRejects | None,
        open: OpenSource | None,
        dry_run: DryRun,
    ) -> None:
        self.checkpoints: Checkpoints | None = None
        self._job = job
        self._settings = settings
        self._executor = executor
        self._cleanup = cleanup
        self._attempts = attempts
        self._increment = increment
        self._open_rejects = open_rejects
        self._open_main = increment.open if increment else open or partial(open_in_order, job)
        self._dry_run = dry_run
        self._budget = Budget(settings.memory_bytes, space_at(settings.scratch, job))
        self._ledger = Ledger()
        self._context = PlanContext(
            self._open_source,
            job.folders,
            job.params,
            job.rejects is not None,
            [],
            attempts.guesses,
            self._ledger.origins.place,
        )
        self._stages = Stages(executor, settings, self._ledger, watcher, self._checkpoints_for)
        self.outputs = Publication(job, self._ledger, self._budget, cleanup, increment)
        open_writer = self._open_writer if job.destination else None
        self._lowering = Lowering(
            self._context, self._stages, self._budget, open_writer, self.rewrite, prefilters=settings.rewrites
        )
        self._sources: list[Source] = []
        self.readers: list[Reader] = []
        self._rewrites: list[str] = []
        self._has_run = self._has_written = False
        cleanup.enter_context(self._budget.cleanup)

    def plan(self, *, asks_destination: bool = False) -> PlanNode:
        job = self._job
        if asks_destination and job.destination and (newer_by := getattr(job.destination.load, "newer_by", None)):
            from brewery.coordinator.run.newer_by import casting_newer_by

            job = casting_newer_by(job, newer_by)
        return plan_job(sparing_absent(job), self._context)

    def rewrite(self, root: PlanNode) -> PlanNode:
        if self._settings.rewrites:
            root, applied = rewrite(root, self._context.keeps_rejects)
            self._rewrites += applied
        return root

    def probe(self, sink: SinkNode) -> None:
        """Raise what opening this output would, and change nothing."""
        sink.destination.probe(sink.schema, self._job.folders)
        self._refuse_erasing(sink)

    def survey(self, root: PlanNode) -> None:
        """Run a part of the plan for what it tells of the rows, and write nothing."""
        self._move_rows(self.rewrite(root))

    def perform(self, root: PlanNode) -> None:
        self._move_rows(root)
        if self.checkpoints:
            self.checkpoints.finish()
        self._verify()
        if self._increment and not self._ledger.counts["read"]:
            self._increment.require_news()
        self._ledger.raise_violations()
        self.outputs.refuse_emptying(self.readers[0])
        self.outputs.publish(self._stages)

    def report(self, root: PlanNode) -> Report:
        counts, rejects, secrets = self._ledger.counts, self._ledger.rejects, self._job.secrets
        notes = [note for reader in self.readers for note in reader.notes] + self._context.notes
        notes += [note for writer in self.outputs.writers for note in writer.notes]
        notes += [
            f"{key.removeprefix(_NOTE)}: {n:,}" for key, n in sorted(counts.items()) if n and key.startswith(_NOTE)
        ]
        seconds: dict[str, float] = defaultdict(float)
        for meter in self._stages.meters:
            source_name = meter.node.step if isinstance(meter.node, ScanNode) else None
            seconds[meter.step or source_name or READING] += meter.seconds
        return Report(
            job=self._job.name,
            rows_read=counts["read"],
            rows_written=counts["written"],
            rows_filtered=counts["filtered"],
            rows_rejected=rejects.count if rejects else 0,
            rows_skipped=counts["skipped"],
            bytes_read=sum(reader.size_bytes or 0 for reader in self.readers),
            bytes_written=counts["bytes written"] + sum(writer.extra_bytes for writer in self.outputs.writers),
            bytes_spilled=self._budget.spilled_bytes,
            brewers=self._executor.brewers,
            step_seconds=dict(seconds),
            notes=[mask(note, secrets) for note in dict.fromkeys(notes)],
            outputs=self.outputs.written(),
            plan=self.explain(root, has_run=True) if self._settings.profile else None,
        )

    def explain(self, root: PlanNode, *, has_run: bool) -> Explanation:
        from brewery.plan.explain import Measured, explain

        lowering, measured = self._lowering, defaultdict[PlanNode, Measured](Measured)
        for meter in self._stages.meters:
            measured[meter.node].seconds += meter.seconds
        for node, meters in lowering.result_meters.items():
            measured[node].rows = sum(meter.rows for meter in meters)
            measured[node].strategy = lowering.chosen.get(node)
        for node, rest in lowering.resumed.items():
            measured[node].became = rest
        return explain(
            root, self._rewrites, self._settings.memory_bytes, self._job.secrets, measured if has_run else None
        )

    def _move_rows(self, root: PlanNode) -> None:
        if self._open_rejects and not self._ledger.rejects:
            self._ledger.rejects = self._open_rejects(self._ledger.origins)
            self._cleanup.callback(self._ledger.rejects.close)
        try:
            self._lowering.run(root)
        except Exception:
            self._verify()  # A file that changed explains whatever was found in it.
            raise

    def _open_writer(self, sink: SinkNode) -> tuple[Writer, Receiver]:
        self._refuse_erasing(sink)
        return self.outputs.open(sink)

    def _refuse_erasing(self, sink: SinkNode) -> None:
        reads_again = len(self._job.destinations) == 1 and all(map(reads_files, self.readers))
        refuse_erasing(sink, self._job, self._stages.scan, self._dry_run if reads_again else None)
        # JSON from a pipe waits in a spool, and so can be read again.
        surveys_records = len(self._job.destinations) == 1 and all(map(reads_files, self.readers[1:]))
        refuse_erasing_records(sink, self._job, self._stages.scan, self._dry_run if surveys_records else None)
        if reads_again:
            refuse_unsure_order(self._job, self.readers[0], self._dry_run)

    def _verify(self) -> None:
        for reader in self.readers:
            reader.verify()

    def _checkpoints_for(self, rows: Stream) -> Checkpoints | None:
        """Return checkpoints if this stage is the first to write, earlier ones only read samples, and it can resume."""
        is_first_to_write = self.outputs.writers and not self._has_written
        has_run, self._has_run, self._has_written = self._has_run, True, bool(self.outputs.writers)
        if not is_first_to_write:
            return None
        receivers = {each.receiver for pipeline in rows.pipelines for each in pipeline.ops if each.receiver}
        output = self.outputs.writers[0].file if len(self.outputs.writers) == 1 else None
        if (
            self._ledger.counts["read"]
            or receivers != set(self.outputs.deliveries)
            or any(pipeline.input.keeps_tasks for pipeline in rows.pipelines)
        ):
            note = afresh("the job is not row-wise from a source to a destination")
        elif not output or not (draft := output.draft.resumable):
            note = afresh("the output is not a single CSV or JSON Lines file that is written atomically")
        elif not all(map(reads_files, self.readers)):
            note = afresh("an input is not a local file")
        else:
            # Inferring a function's columns has cut the pieces already, so it is too late to take over another run's
            # chunk size.
            cut = {"--chunk-size": b"%a" % self._settings.chunk_bytes} if has_run else {}

            def identify() -> dict[str, bytes]:
                from brewery.coordinator.state.identity import identity

                ops = [[(each.op, each.meter.step) for each in pipeline.ops] for pipeline in rows.pipelines]
                return identity(self._job, self._sources, self.readers, ops, output) | cut

            self.checkpoints = Checkpoints(draft, identify, self._ledger.counts, self._settings.chunk_bytes)
            note = self.checkpoints.restore() if self._settings.resume else ""
            self.outputs.deliveries[0].rows = self._ledger.counts["written"]  # Rows written before the interruption.
        if self._settings.resume:
            self._context.notes.append(note)
        return self.checkpoints

    def _open_source(self, source: Source) -> Reader:
        if source.incremental and self._sources:
            raise JobError("only the job's own source can be incremental", Place(source.describe()))
        open = partial(source.open, self._job.folders) if self._sources else self._open_main
        reader = self._attempts.reader(open, self._cleanup)
        self._sources.append(source)
        self.readers.append(reader)
        reader.infer_schema(self._stages.scan)
        if self._job.rejects and not self._open_rejects:
            from brewery.coordinator.rejects.listing import Listing
            from brewery.coordinator.run.rejects import RejectsFile

            listing = Listing(self._job, reader, self._increment.digest_of if self._increment else None)
            self._open_rejects = partial(RejectsFile, self._job, listing)
        return reader
