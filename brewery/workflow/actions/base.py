"""The interface of an action."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from brewery.connectors.base import Folders
from brewery.coordinator.run.report import Settings
from brewery.declarations.model import Model
from brewery.errors import JobError, OutsideError
from brewery.manifest.document import YamlNode
from brewery.manifest.options import LoadOptions
from brewery.workflow.history.recorder import Recorder
from brewery.workflow.model import Seconds

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor

Result = dict[str, Any]
"""A result may hold only JSON values, so that a resumed run reads back the same from the history."""

Timeout = Annotated[Seconds, Field(gt=0)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Context(NamedTuple):
    step: str
    folders: Folders
    """The folder of the workflow's file, and its project."""
    working_dir: Path
    params: Mapping[str, Any]
    run_time_params: Collection[str]
    """The names of the parameters that the caller or an earlier step has set."""
    variables: Mapping[str, str]
    fill: Callable[[YamlNode], YamlNode]
    """Fills in placeholders as they were in the action's own parameters."""
    log: Callable[[str], None]
    executor: Executor
    settings: Settings
    options: LoadOptions
    """Those of the workflow, with its environment, the run's stamp, and the workflow itself as the last caller."""
    recorder: Recorder
    identity: str | None
    """Tells this step of this run from any other. Retries and resumed runs keep it, unless an earlier step ran anew."""

    def find(self, name: str) -> Path:
        """A file beside the workflow, or else at the project's root."""
        for folder in filter(None, self.folders):
            if os.path.isfile(path := folder / os.path.expanduser(name)):
                return path
        where = " or at the project's root" if self.folders.project else ""
        raise JobError(f"there is no file {name!r} beside the workflow{where}")


class Action(Model):
    results: ClassVar[tuple[str, ...]] = ()
    """What later steps can use, as `{{ step:NAME.RESULT }}`."""

    def check(self) -> None:
        """Raise the errors of `run` that can be found without any side effect."""

    @classmethod
    def check_files(cls, body: YamlNode, folders: Folders, options: LoadOptions) -> None:
        """Raise the errors in the files that it names. Values in `body` that only a run can know are `REPORTED`."""

    @abstractmethod
    def run(self, context: Context) -> Result:
        """A long wait must go through `brewery.cancellation`, so that a cancel ends it."""


def timed_out(seconds: float) -> OutsideError:
    return OutsideError(f"timed out after {seconds:g} s", hint="To allow more, raise `timeout`.")


def untrusted(server: str, reason: str, setting: str) -> OutsideError:
    hint = f"If it comes from your own authority, name that one's certificate in {setting}."
    return OutsideError(f"the certificate of {server} is not trusted: {reason}", hint=hint)
