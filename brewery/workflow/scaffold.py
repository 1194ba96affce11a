"""The files of a new project."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from brewery.errors import JobError
from brewery.manifest.project import find_project
from brewery.storage.failures import trying_to

_TO_FILE = """\
destinations:
  strong_beers:
    type: csv
    load:
      table: ../../out/beers.csv
      mode: replace
"""
_TO_SERVER = """\
destinations:
  strong_beers:
    type: {type}
    connection:
      host: "{{{{ param:host }}}}"
      database: "{{{{ param:database }}}}"
      {user}: "{{{{ param:user }}}}"
      password: ${{SECRET:db_password}}
    load:
      table: beers
      mode: replace
"""
_FROM_API = """\
sources:
  beers:
    type: web_api
    connection:
      base_url: ${ENV:API_BASE_URL}
      auth:
        type: bearer
        token: ${SECRET:api_token}
      pagination:
        strategy: cursor
        cursor_field: next_cursor
        page_size: 100
    extract:
      table: /v1/records
"""
_PARAMETERS = "parameters:\n  min_abv: {type: float, default: 4.5, description: Weaker beers are left out}\n"
_SECRETS = "# NAME=value, for ${SECRET:NAME}\n"

_FILES = {
    "parameters.yaml": _PARAMETERS,
    "jobs/job1/destinations.yaml": _TO_FILE,
    "data/beers.csv": "name,abv,litres\nPale Ale,5.2,120\nTable Beer,2.8,60\nStout,7.5,80\n",
    "jobs/job1/sources.yaml": "sources:\n  beers:\n    type: csv\n    extract:\n      table: ../../data/beers.csv\n",
    "jobs/job1/pipeline.yaml": "pipeline:\n  from: beers\n  to: strong_beers\n",
    "jobs/job1/transformations.yaml": """\
steps:
  - cast:
      mapping: {abv: float, litres: int}
  - filter:
      expr: "abv >= {{ param:min_abv }}"
""",
    "workflows/workflow1.yaml": """\
workflow:
  name: workflow1
  steps:
    - name: job1
      type: job
      job: ../jobs/job1

    - name: report
      type: action
      action: log
      params:
        message: "Kept {{ step:job1.rows_written }} of {{ step:job1.rows_read }} beers."
      depends_on: [job1]
""",
}


class ProjectTemplate(NamedTuple):
    files: Mapping[str, str] = {}
    """Those that differ from the usual ones. An empty one is left out."""
    setup: str | None = None
    """What the user must do before the first run."""


def _to_server(type: str, user: str) -> ProjectTemplate:
    files = {
        "jobs/job1/destinations.yaml": _TO_SERVER.format(type=type, user=user),
        "parameters.yaml": _PARAMETERS + "  host: 127.0.0.1\n  database: brewery\n  user: brewery\n",
        ".hydra/secrets": _SECRETS + "db_password=\n",
    }
    return ProjectTemplate(files, "Put the server's address in parameters.yaml and its password in .hydra/secrets.")


TEMPLATES = {
    "csv": ProjectTemplate(),
    "basic": ProjectTemplate(),
    "api": ProjectTemplate(
        {
            **dict.fromkeys(("data/beers.csv", "parameters.yaml"), ""),
            "jobs/job1/sources.yaml": _FROM_API,
            "jobs/job1/transformations.yaml": "steps: []\n",
        },
        "Set the variables API_BASE_URL and API_TOKEN, and the API's path in jobs/job1/sources.yaml.",
    ),
    "postgres": _to_server("postgresql", "user"),
    "mysql": _to_server("mysql", "user"),
    "mongodb": _to_server("mongodb", "username"),
}


def create_project(folder: Path, template: str) -> list[str]:
    """Returns the names of the files. If any exists, none is written."""
    files = {name: text for name, text in {**_FILES, **_settings(folder), **TEMPLATES[template].files}.items() if text}
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise JobError(f"{folder / taken[0]} exists already, so nothing was written", hint="Give a new folder.")
    return _write(folder, files)


def adopt_job(folder: Path) -> list[str]:
    """Make a job's folder a project, by adding what its `.hydra/` lacks. Returns the names of the new files."""
    if (project := find_project(folder)) not in (None, folder.resolve()):
        hint = "As a project of its own, it would lose that one's parameters and secrets."
        raise JobError(f"this job belongs to the project {project} already, so nothing was written", hint=hint)
    return _write(
        folder, {name: text for name, text in _settings(folder).items() if not os.path.lexists(folder / name)}
    )


def _settings(folder: Path) -> dict[str, str]:
    return {
        ".hydra/project.json": json.dumps({"name": folder.resolve().name}) + "\n",
        ".hydra/.gitignore": "secrets*\n",
        ".hydra/secrets": _SECRETS,
    }


def _write(folder: Path, files: Mapping[str, str]) -> list[str]:
    with trying_to("create the project", str(folder)):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch(0o600 if name == ".hydra/secrets" else 0o666, exist_ok=False)
            (folder / name).write_text(text, encoding="utf-8")
    return sorted(files)
