"""What the `when` of a fallback can ask of files, servers and the workflow before it. Probes change nothing."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from brewery.connectors.base import Destination, Folders, Source
from brewery.connectors.sql.declarations import SqlDestination, SqlSource
from brewery.errors import BreweryError, JobError, OutsideError, did_you_mean
from brewery.manifest.document import YamlNode
from brewery.manifest.loader import JobLoader
from brewery.manifest.options import LoadOptions
from brewery.manifest.problems import Problems
from brewery.manifest.scope import Scope
from brewery.manifest.validation import REPORTED
from brewery.storage.failures import trying_to
from brewery.workflow.conditions import Probe, holds, parse_condition
from brewery.workflow.project import job_folders

_URL_TIMEOUT_S = 10
_RUNNING_QUERIES = {
    "postgres": "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND pid != pg_backend_pid()",
    "mysql": "SELECT count(*) FROM information_schema.processlist WHERE command = 'Query' AND id != connection_id()",
}
_RUNNING_QUERIES |= {"postgresql": _RUNNING_QUERIES["postgres"], "mariadb": _RUNNING_QUERIES["mysql"]}


class Previous(NamedTuple):
    """How the entries just before this one ended."""

    status: str = "none"
    rows: int = 0


class FallbackCondition:
    """Creating this checks the condition, and the ids that it names. `jobs` are searched first for an id."""

    def __init__(self, node: YamlNode, project: Path, options: LoadOptions, jobs: list[Path]) -> None:
        problems = Problems()
        self._project = project
        self._options = replace(options, in_workflow=True)
        self._jobs = list(dict.fromkeys([*jobs, *job_folders(project)]))
        self._scope = Scope(project, self._options, problems)
        filled = self._scope.substitute(node, problems)
        problems.raise_any(self.secrets)
        self._text = filled.template or filled.as_text()
        with problems.caught(node.place):
            if filled.value is not REPORTED:  # Otherwise this is only a check, and a parameter comes later.
                parse_condition(self._text, self._probes(Previous()))
        problems.raise_any(self.secrets)

    @property
    def secrets(self) -> set[str]:
        return self._scope.secrets

    @property
    def params(self) -> set[str]:
        """The parameters that it names."""
        return self._scope.asked_params

    def holds(self, previous: Previous) -> bool:
        """Raises `BreweryError` if a probe cannot answer."""
        return holds(self._text, self._probes(previous))

    def _probes(self, previous: Previous) -> dict[str, Probe]:
        return {
            "file_exists": Probe(lambda name: os.path.exists(self._path(name))),
            "file_size": Probe(lambda name: self._status(name).st_size),
            "file_age": Probe(lambda name: time.time() - self._status(name).st_mtime),
            "url_ok": Probe(_url_ok),
            "secret_defined": Probe(lambda name: _succeeds(lambda: self._scope.look_up("SECRET", name))),
            "source_available": Probe(self._source_available, lambda name: self._find(name, "sources")),
            "destination_available": Probe(self._destination_available, lambda name: self._find(name, "destinations")),
            "db.load": Probe(self._running_queries, lambda name: self._find(name, "sources", "destinations")),
            "previous.status": Probe(lambda: previous.status, arity=0),
            "previous.rows": Probe(lambda: previous.rows, arity=0),
        }

    def _path(self, name: str) -> Path:
        return self._project / os.path.expanduser(name)

    def _status(self, name: str) -> os.stat_result:
        with trying_to("look at the file", name):
            return self._path(name).stat()

    def _source_available(self, name: str) -> bool:
        source, folders = self._connector(name, "sources")
        assert isinstance(source, Source)
        if isinstance(source, SqlSource):  # Opening it would run its query.
            return _succeeds(lambda: source.connection.connect(folders, to_read=True).close())
        return _succeeds(lambda: source.open(folders).close())

    def _destination_available(self, name: str) -> bool:
        destination, folders = self._connector(name, "destinations")
        assert isinstance(destination, Destination)
        return _succeeds(lambda: destination.probe(None, folders))

    def _running_queries(self, name: str) -> Any:
        end, folders = self._connector(name, "sources", "destinations")
        if not isinstance(end, SqlSource | SqlDestination) or end.type not in _RUNNING_QUERIES:
            raise JobError(f"db.load needs PostgreSQL or MySQL, and {name!r} has the type {end.type}")
        with end.connection.connect(folders, to_read=True) as database:
            return database.execute(_RUNNING_QUERIES[end.type]).rows[0][0]

    def _connector(self, name: str, *sections: str) -> tuple[Source | Destination, Folders]:
        folder, section = self._find(name, *sections)
        return JobLoader(folder, self._options).connector(section, name), Folders(folder, self._project)

    def _find(self, name: str, *sections: str) -> tuple[Path, str]:
        """The first job that declares this id, and the section that does."""
        known: list[str] = []
        for folder in self._jobs:
            loader = JobLoader(folder, self._options)
            for section in sections:
                if name in loader.ids(section):
                    return folder, section
                known += loader.ids(section)
        raise JobError(f"no job has the id {name!r} among its {' or '.join(sections)}", hint=did_you_mean(name, known))


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except BreweryError:
        return False
    return True


def _url_ok(url: str) -> bool:
    from brewery.storage.http import HttpClient, HttpFailure

    try:
        with closing(HttpClient(_URL_TIMEOUT_S, use_proxies=True)) as client, client.request("GET", url) as response:
            return 200 <= response.status < 400
    except HttpFailure as error:
        if error.kind == "invalid":
            raise OutsideError("url_ok was not given a valid address") from None
        return False
