"""The ops of a trial, which shows the plan what columns a user's function makes."""

from __future__ import annotations

from brewery.errors import BreweryError
from brewery.functions.calls import Failed, Transform
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import STR

TRIAL_ROWS = 100


class FirstRows(Op):
    """Pass on no more of a task than a trial needs."""

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        passed = work.held.get(work.channel, 0)
        work.held[work.channel] = passed + batch.height
        return batch.slice(0, TRIAL_ROWS - passed) if passed < TRIAL_ROWS else None


@record
class Try(Op):
    """Emits the result's empty frame, and as its detail either each column's description, or why there is none."""

    op: Transform

    def apply(self, batch: Batch, work: Work) -> None:
        aside = Work(keeps_rejects=True)
        batch = aside.number(batch.slice(0, TRIAL_ROWS))
        try:
            result = self.op.transform(batch, aside)
        except Failed as failure:
            return work.emit(b"", 0, {"failure": failure.args})
        except BreweryError as error:
            return work.emit(b"", 0, {"failure": (error.message, error.hint)})
        if aside.bad_rows and not result.height:
            return work.emit(b"", 0, {"failure": (aside.bad_rows[0].reason, aside.bad_rows[0].hint)})

        columns = []
        for name, column in result.columns.items():
            type, values = column.type, result[name]
            is_kept = False
            if before := batch.columns.get(name):
                is_blank = type == STR and values.null_count() == len(values)
                if is_blank or None not in (type.offset_min, before.type.offset_min):
                    type = before.type
                is_kept = type == before.type == STR and set(values) <= set(batch[name])
            columns.append((name, type, is_kept))
        frame = pl.DataFrame(schema={name: type.dtype for name, type, _ in columns})
        detail = [(name, type.kind, type.offset_min, is_kept) for name, type, is_kept in columns]
        return work.emit(frame.write_ipc_stream(None).getvalue(), 0, {"columns": detail})
