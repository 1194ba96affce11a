"""The memory of a run, and its scratch space."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from brewery.connectors.files.paths import borrowed_base, bucket_url, resolve
from brewery.errors import JobError, Place
from brewery.piece import BATCH_BYTES

if TYPE_CHECKING:
    from brewery.plan.job import Job
    from brewery.storage.scratch.shared import Scratch, Space

_MAX_TASK_SCALE = 16


class Budget:
    """What the stores of a run share. They may fill half of its memory; the rest is for brewers."""

    def __init__(self, total_bytes: int, space: Space | None = None) -> None:
        self._space = space
        self.has_scratch_bucket = space is not None and space.is_bucket
        self.total_bytes = total_bytes
        self.free_bytes = total_bytes // 2
        self.spilled_bytes = 0
        self.fingerprints: set[int] = set()
        """The fingerprints of the hash functions that have routed rows; see `Router.fingerprint`."""
        self.cleanup = ExitStack()
        self.large_task_scale = max(1, min(total_bytes // (32 * BATCH_BYTES), _MAX_TASK_SCALE))
        """How many batches a task may have, where more of them leave less for later stages to do."""

    @cached_property
    def scratch(self) -> Scratch | None:
        """The run's folder in shared scratch space. It is made for the first shuffle, so a row-wise job has none."""
        if not self._space:
            return None
        from brewery.storage.scratch.shared import Scratch

        return self.cleanup.enter_context(Scratch(self._space))


def space_at(place: str | None, job: Job) -> Space | None:
    """Return the space that `--scratch` names. A bucket is logged in to as the job's own objects are."""
    if place is None:
        return None
    if url := bucket_url(place, None):
        from brewery.storage.objects.scratch import BucketSpace
        from brewery.storage.objects.store import ObjectStore

        store, location = resolve(url, job.folders, borrowed_base(url, job.source, *job.destinations))
        assert isinstance(store, ObjectStore)
        _require_outside_outputs(location.path, job)
        return BucketSpace(store.bucket.settings, location.name)
    if not place or "://" in place or "\0" in place:
        raise JobError("the scratch space must be a folder, or an address at s3://, gs:// or az://")
    from brewery.storage.scratch.folder import FolderSpace

    _require_outside_outputs(path := os.path.abspath(os.path.expanduser(place)), job)
    return FolderSpace(path)


def _require_outside_outputs(path: str, job: Job) -> None:
    """A folder of partitions may hold nothing else, and is replaced as a whole."""
    from brewery.connectors.partitions.destination import FolderDestination

    for each in job.destinations:
        if isinstance(each, FolderDestination) and each.load.partition_by:
            store, location = resolve(each.load.table, job.folders, each.connection)
            inner, outer = (name if store.remote else os.path.realpath(name) for name in (path, location.path))
            if os.path.join(inner, "").startswith(os.path.join(outer, "")):
                message = "the scratch space lies within this output"
                raise JobError(message, Place(location.label_of(location.path)), "Name a place outside it.")
