"""The memory of a run."""

from contextlib import ExitStack

from brewery.piece import BATCH_BYTES

_MAX_TASK_SCALE = 16


class Budget:
    """What the stores of a run share. They may fill half of its memory; the rest is for brewers."""

    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = total_bytes
        self.free_bytes = total_bytes // 2
        self.spilled_bytes = 0
        self.fingerprints: set[int] = set()
        """The fingerprints of the hash functions that have routed rows; see `Router.fingerprint`."""
        self.cleanup = ExitStack()
        self.large_task_scale = max(1, min(total_bytes // (32 * BATCH_BYTES), _MAX_TASK_SCALE))
        """How many batches a task may have, where more of them leave less for later stages to do."""
