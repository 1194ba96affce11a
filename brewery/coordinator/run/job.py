"""One run of a job, from opening its sources to publishing its outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

from brewery.connectors.base import Reader, Source, Writer
from brewery.coordinator.cluster.executor import Executor, NoBrewers
from brewery.coordinator.run.attempts import Attempts, reads_files
from brewery.coordinator.run.budget import Budget, space_at
from brewery.coordinator.run.delivery import Delivery
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.lowering import Lowering
from brewery.coordinator.run.pipelines import Stream
from brewery.coordinator.run.report import Report, Settings, Watcher, Written
from brewery.coordinator.run.stages import Stages
from brewery.coordinator.state.checkpoints import Checkpoints, afresh
from brewery.declarations.secrets import mask, masked, masking_errors
from brewery.errors import BreweryError, DataError, JobError, Place
from brewery.ops.sides import FILTERED_ASIDE
from brewery.plan.guesses import SurveyNeeded
from brewery.plan.job import Job
from brewery.plan.nodes import DeferredNode, PlanNode, Receiver, ScanNode, SinkNode, sinks
from brewery.plan.outputs import target_of
from brewery.plan.planner import plan_job
from brewery.plan.rewrites import rewrite
from brewery.plan.table import PlanContext
from brewery.schema import Schema

if TYPE_CHECKING:
    from brewery.coordinator.state.increments import IncrementalLoad
    from brewery.plan.explain import Explanation

T = TypeVar("T")
Vet = Callable[[list[Reader]], None]
"""Sees the open sources, the main one first, before any row moves. It may raise to refuse the run."""

READING = "read"
"""The name under which the time spent on pieces themselves is reported."""
_NOTE = "note: "
"""Starts the name of a count that the summary shows as a note."""
_DEFAULTS = Settings()


def run_job(
    job: Job, executor: Executor, settings: Settings = _DEFAULTS, watcher: Watcher | None = None, vet: Vet | None = None
) -> Report:
    """Run a job and publish its outputs. On any exception, a note says what readers can see of it, if anything.

    A job without a destination writes none of its other outputs either.
    """
    started = perf_counter()
    if job.source.incremental and job.destination:
        report = _run_increment(job, executor, settings, watcher)
    else:
        report = _attempt(job, executor, settings, watcher, partial(_run, vet=vet), moves_rows=True)
    report.seconds = perf_counter() - started
    return report


def check_job(job: Job, executor: Executor, *, probe: bool = True) -> Schema | None:
    """Open the sources, follow columns and types through the steps, and probe the destinations.

    Returns the output's columns, unless they depend on the data.
    """

    def check(run: _JobRun) -> Schema | None:
        if probe and job.source.incremental and job.destination:
            from brewery.coordinator.state.increments import require_support

            require_support(job)
        for destination in job.destinations if probe else ():
            destination.probe(None, job.folders)  # First, since opening some sources reads all of them.
        root = run.plan()
        for sink in sinks(root) if probe else ():
            sink.destination.probe(sink.schema, job.folders)
        return None if isinstance(root, DeferredNode) else root.schema

    return _attempt(job, executor, _DEFAULTS, None, check)


def explain_job(job: Job, executor: Executor, settings: Settings = _DEFAULTS) -> Explanation:
    """Open the sources, and describe the plan. No row is moved."""
    return _attempt(job, executor, settings, None, lambda run: run.explain(run.rewrite(run.plan()), has_run=False))


def _run_increment(job: Job, executor: Executor, settings: Settings, watcher: Watcher | None) -> Report:
    from brewery.connectors.incremental import NothingNew
    from brewery.coordinator.state.increments import incremental_load

    with masking_errors(job.secrets), incremental_load(job) as increment:
        try:
            report = _attempt(increment.job, executor, settings, watcher, _run, moves_rows=True, increment=increment)
        except NothingNew:
            increment.keep_up()
            outputs = [
                Written(mask(each.describe(), job.secrets), 0, job.destination_name) for each in job.destinations
            ]
            report = Report(job.name, brewers=executor.brewers, notes=["nothing new to load"], outputs=outputs)
        report.notes += [mask(note, job.secrets) for note in increment.notes]
        return report


def _attempt(
    job: Job,
    executor: Executor,
    settings: Settings,
    watcher: Watcher | None,
    act: Callable[[_JobRun], T],
    *,
    moves_rows: bool = False,
    increment: IncrementalLoad | None = None,
) -> T:
    """Only a job that infers types may need more than one attempt."""
    with masking_errors(job.secrets), ExitStack() as lasting:
        attempts = Attempts(job, lasting, moves_rows=moves_rows)
        while True:
            attempts.begin()
            with ExitStack() as cleanup:
                run = _JobRun(job, executor, settings, watcher, cleanup, attempts, increment)
                try:
                    return act(run)
                except SurveyNeeded as needed:
                    run.survey(needed.node)
                except BreweryError as error:
                    if not attempts.may_mend(error):
                        raise


def _run(run: _JobRun, vet: Vet | None = None) -> Report:
    root = run.rewrite(run.plan())
    if vet:
        vet(run.readers)
    try:
        run.perform(root)
    except BaseException as error:
        if run.checkpoints:
            run.checkpoints.wait()
            if isinstance(error, KeyboardInterrupt | NoBrewers) and run.checkpoints.keep():
                error.add_note("To carry on from here, run the job again with --resume.")
        for note in run.left_behind():
            error.add_note(masked(note))
        raise
    return run.report(root)


class _JobRun:
    def __init__(
        self,
        job: Job,
        executor: Executor,
        settings: Settings,
        watcher: Watcher | None,
        cleanup: ExitStack,
        attempts: Attempts,
        increment: IncrementalLoad | None,
    ) -> None:
        self.writers: list[Writer] = []
        self.checkpoints: Checkpoints | None = None
        self._job = job
        self._settings = settings
        self._executor = executor
        self._cleanup = cleanup
        self._attempts = attempts
        self._increment = increment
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
        open_writer = self._open_writer if job.destination else None
        self._lowering = Lowering(
            self._context, self._stages, self._budget, open_writer, self.rewrite, prefilters=settings.rewrites
        )
        self._sources: list[Source] = []
        self.readers: list[Reader] = []
        self._deliveries: list[Delivery] = []
        self._published: list[Delivery] = []
        self._rewrites: list[str] = []
        self._has_run = self._has_written = False
        cleanup.enter_context(self._budget.cleanup)

    def plan(self) -> PlanNode:
        return plan_job(self._job, self._context)

    def rewrite(self, root: PlanNode) -> PlanNode:
        if self._settings.rewrites:
            root, applied = rewrite(root, self._context.keeps_rejects)
            self._rewrites += applied
        return root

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
        self._refuse_emptying()

        for writer in self.writers:
            writer.finish(self._stages.infer_schema)
        rejects = self._ledger.rejects
        if rejects:
            rejects.prepare(self._ledger.counts["read"], self.writers)
        if self._increment:
            self._increment.announce(self.writers[0])
        for writer in self.writers:
            writer.prepare()
        if self._increment:
            self._increment.stage(self.writers[0], self._deliveries[0].rows)
        # Rejects go first: if the run dies in between, no output is published without its rejects.
        if rejects:
            rejects.output.commit()
        # Tables of one SQLite file share a transaction, so no other output may come between them.
        stores = [target_of(each.destination, self._job.folders).store for each in self._deliveries]
        for _, delivery in sorted(zip(stores, self._deliveries, strict=True), key=lambda pair: stores.index(pair[0])):
            delivery.writer.commit()
            self._published.append(delivery)
        if self._increment:
            self._increment.confirm()

    def left_behind(self) -> Iterator[str]:
        """After a failure, say what readers can see of the run."""
        others = [each for each in self._deliveries if each not in self._published]
        if self._published:
            landed = (
                f"{each.destination.describe()} ({each.rows:,} row{'s' * (each.rows != 1)})" for each in self._published
            )
            yield f"Published: {', '.join(landed)}."
        if self._published and others:
            yield f"Not published: {', '.join(each.destination.describe() for each in others)}."
        yield from filter(None, (each.writer.left_behind() for each in others))

    def report(self, root: PlanNode) -> Report:
        counts, rejects, secrets = self._ledger.counts, self._ledger.rejects, self._job.secrets
        notes = [note for reader in self.readers for note in reader.notes] + self._context.notes
        notes += [note for writer in self.writers for note in writer.notes]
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
            bytes_written=counts["bytes written"] + sum(writer.extra_bytes for writer in self.writers),
            bytes_spilled=self._budget.spilled_bytes,
            brewers=self._executor.brewers,
            step_seconds=dict(seconds),
            notes=[mask(note, secrets) for note in dict.fromkeys(notes)],
            outputs=[
                Written(mask(each.destination.describe(), secrets), each.rows, each.sink.step)
                for each in sorted(self._deliveries, key=self._position)
            ],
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

    def _position(self, delivery: Delivery) -> tuple[bool, int]:
        """Its place among the job's outputs. One that needs a pass of its own is opened later than that."""
        declared = (index for index, each in enumerate(self._job.destinations) if each is delivery.destination)
        return delivery.sink.is_main, next(declared, 0)

    def _move_rows(self, root: PlanNode) -> None:
        if self._job.rejects and not self._ledger.rejects:
            from brewery.coordinator.run.rejects import RejectsFile

            self._ledger.rejects = RejectsFile(self._job, self._ledger.origins)
            self._cleanup.callback(self._ledger.rejects.close)
        try:
            self._lowering.run(root)
        except Exception:
            self._verify()  # A file that changed explains whatever was found in it.
            raise

    def _verify(self) -> None:
        for reader in self.readers:
            reader.verify()

    def _refuse_emptying(self) -> None:
        """A source without rows is most often a failed export. A filter that keeps none is the job's own doing."""
        rejected = self._ledger.rejects.count if self._ledger.rejects else 0
        # After an aggregate, one rejected row stands for many, and so the source's own count does not reach zero.
        has_rows, counts = self._ledger.good_rows[self.readers[0]] > 0, self._ledger.counts
        for delivery in self._deliveries:
            is_filtered = counts["filtered"] or (counts[FILTERED_ASIDE] and not delivery.sink.is_main)
            if not (has_rows and (is_filtered or not rejected)) and delivery.empties_table():
                cause = f"no rows are left once {rejected:,} are rejected" if rejected else "the source has no rows"
                message = f"{cause}, so `replace` would empty {delivery.destination.describe()}"
                hint = "Nothing was changed. If that is intended, set `load.allow_empty` to true."
                if self._ledger.rejects and rejected:
                    hint = f"{self._ledger.rejects.first()}\n  {hint}"
                raise DataError(message, Place(self._job.source.describe()), hint)

    def _checkpoints_for(self, rows: Stream) -> Checkpoints | None:
        """Return checkpoints if this stage is the first to write, earlier ones only read samples, and it can resume."""
        is_first_to_write = self.writers and not self._has_written
        has_run, self._has_run, self._has_written = self._has_run, True, bool(self.writers)
        if not is_first_to_write:
            return None
        receivers = {each.receiver for pipeline in rows.pipelines for each in pipeline.ops if each.receiver}
        output = self.writers[0].file if len(self.writers) == 1 else None
        if (
            self._ledger.counts["read"]
            or receivers != set(self._deliveries)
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
            self._deliveries[0].rows = self._ledger.counts["written"]  # Rows written before the interruption.
        if self._settings.resume:
            self._context.notes.append(note)
        return self.checkpoints

    def _open_source(self, source: Source) -> Reader:
        if source.incremental and self._sources:
            raise JobError("only the job's own source can be incremental", Place(source.describe()))
        open = (
            self._increment.open if self._increment and not self._sources else partial(source.open, self._job.folders)
        )
        reader = self._attempts.reader(open, self._cleanup)
        self._sources.append(source)
        self.readers.append(reader)
        reader.infer_schema(self._stages.infer_schema)
        return reader

    def _open_writer(self, sink: SinkNode) -> tuple[Writer, Receiver]:
        writer = sink.destination.open(sink.schema, self._job.folders)
        self._cleanup.callback(writer.close)
        self.writers.append(writer)
        self._deliveries.append(Delivery(sink, writer, self._ledger))
        return writer, self._deliveries[-1]
