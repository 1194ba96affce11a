"""Where a job's files lie: its project, and the folders whose settings it inherits."""

from __future__ import annotations

import os
from pathlib import Path

from brewery.errors import JobError, Place

MAX_LEVELS = 6


def personal_folder() -> Path:
    """Where a user's own variables lie."""
    return Path(os.path.expanduser(os.environ.get("HYDRA_HOME") or "~/.hydra"))


def find_project(folder: Path) -> Path | None:
    """The nearest folder, from this one up, that holds `.hydra/`."""
    folder = folder.resolve()
    homes = Path(os.path.expanduser("~/.hydra")).resolve(), personal_folder().resolve()
    for candidate in (folder, *folder.parents):
        # `~/.hydra` also holds a user's own variables, which do not make everything under `~` one project.
        if os.path.isdir(candidate / ".hydra") and (
            (candidate / ".hydra").resolve() not in homes or os.path.exists(candidate / ".hydra" / "project.json")
        ):
            return candidate
    return None


def is_job(folder: Path) -> bool:
    stems = ("pipeline", "sources", "destinations")
    return any(os.path.lexists(folder / (stem + suffix)) for stem in stems for suffix in (".yaml", ".yml"))


def is_project(folder: Path) -> bool:
    """Whether running this folder means running its workflows."""
    return os.path.isdir(folder / ".hydra") and not is_job(folder) and find_project(folder) == folder.resolve()


def settings_folders(folder: Path, project: Path | None) -> list[Path]:
    """Where parameters and environments are looked for, nearest first."""
    upward = [folder, *folder.parents]
    return upward[: upward.index(project) + 1][: MAX_LEVELS + 1] if project else upward[:2]


def environment_names(folders: list[Path]) -> set[str]:
    return {path.stem for folder in folders for path in folder.glob("environments/*.y*ml")}


def known_environments(folders: list[Path], root: Path) -> set[str]:
    """Find the environments with parameters in these folders, secrets under `root`, or variables in the home."""
    files = (*root.glob(".hydra/secrets.*"), *personal_folder().glob("env.*"))
    return environment_names(folders) | {path.name.partition(".")[2] for path in files} - {"yaml"}


def find_yaml(folder: Path, stem: str) -> Path | None:
    """The file of this name, with either extension."""
    found = [path for suffix in (".yaml", ".yml") if os.path.lexists(path := folder / (stem + suffix))]
    if len(found) > 1:
        raise JobError(f"{found[1].name} exists too", Place(shown_name(found[0])), "Keep one of the two.")
    return found[0] if found else None


def shown_name(path: Path) -> str:
    """A path as messages give it: from the current folder, if it lies there."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
