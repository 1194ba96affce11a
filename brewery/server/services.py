"""What the routes work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request

from brewery.server.launcher import Launcher
from brewery.server.previews import Previews
from brewery.server.schemas import RunView
from brewery.server.workspace import Workspace
from brewery.workflow.history.records import RunRecord, State


@dataclass(frozen=True)
class Services:
    workspace: Workspace
    launcher: Launcher
    previews: Previews
    clock: Callable[[], float]

    def shown(self, records: Iterable[RunRecord], names: dict[str, str] | None = None) -> list[RunView]:
        """Turn records into views. `names` maps a workflow's path to its name, if the caller already has that."""
        names = names or self.workspace.names_by_path()
        runs = [RunView(**record._asdict(), workflow=names.get(record.path)) for record in records]
        history = self.workspace.history
        cancelling = history.cancelling() if any(run.state == "running" for run in runs) else ()
        failed = [run.id for run in runs if run.kind == "workflow" and run.state == "failed"]
        steps = history.grid(failed) if failed else {}
        for run in runs:
            run.failed_steps = [name for name, state in by_name(steps.get(run.id, {})).items() if state == "failed"]
            if run.id in cancelling:
                run.state = "cancelling"
            elif run.state == "running" and run.id in self.launcher.queued:
                run.state = "queued"
        return runs


def by_name(states: Mapping[str, State]) -> dict[str, State]:
    """The states of a workflow's own steps, given those by key. A rollback's records have a slash in their keys."""
    return {unquote(key): state for key, state in states.items() if "/" not in key}


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Served = Annotated[Services, Depends(_services)]
