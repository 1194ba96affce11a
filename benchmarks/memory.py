"""Peak memory of a whole process tree, on Linux.

The figure is sampled, so a spike between two samples goes unseen.
"""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

SAMPLE_INTERVAL_S = 0.02


def peak_bytes(command: list[str], data_root: Path) -> int:
    """Raises `CalledProcessError` if the command fails."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        leader = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, _tree_bytes(leader, data_root))
            time.sleep(SAMPLE_INTERVAL_S)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def _tree_bytes(leader: psutil.Process, data_root: Path) -> int:
    """Summed proportional set size, with each open shared-memory file counted whole, mapped or not.

    Files under `data_root` are the job's input and output, which are on tmpfs only for the benchmark's sake.
    """
    processes = [leader, *leader.children(recursive=True)]
    held: dict[tuple[int, int], int] = {}
    held_paths = set()
    for process in processes:
        with suppress(OSError):  # A process or a file may go at any moment.
            for link in list(Path(f"/proc/{process.pid}/fd").iterdir()):
                with suppress(OSError):
                    path = os.readlink(link).removesuffix(" (deleted)")
                    if path.startswith(("/memfd:", "/dev/shm/")) and not Path(path).is_relative_to(data_root):
                        status = link.stat()
                        held[status.st_dev, status.st_ino] = status.st_blocks * 512
                        held_paths.add(path)
    mapped = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            mapped += sum(region.pss for region in process.memory_maps() if region.path not in held_paths)
    return mapped + sum(held.values())
