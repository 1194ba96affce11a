"""The files of a new project."""

from __future__ import annotations

import json
import os
from pathlib import Path

from brewery.errors import JobError
from brewery.storage.failures import trying_to

_FILE = """\
    type: csv
    load:
      table: ../../out/beers.csv
      mode: replace
"""
_SERVER = """\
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
DESTINATIONS = {
    "csv": _FILE,
    "basic": _FILE,
    "postgres": _SERVER.format(type="postgresql", user="user"),
    "mysql": _SERVER.format(type="mysql", user="user"),
    "mongodb": _SERVER.format(type="mongodb", user="username"),
}

_FILES = {
    "parameters.yaml": "parameters:\n  min_abv: {type: float, default: 4.5, description: Weaker beers are left out}\n",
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
    ".hydra/.gitignore": "secrets*\n",
    ".hydra/secrets": "# NAME=value, for ${SECRET:NAME}\n",
}


def create_project(folder: Path, template: str) -> list[str]:
    """Returns the names of the files. If any exists, none is written."""
    files = {
        **_FILES,
        "jobs/job1/destinations.yaml": f"destinations:\n  strong_beers:\n{DESTINATIONS[template]}",
        ".hydra/project.json": json.dumps({"name": folder.resolve().name}) + "\n",
    }
    if DESTINATIONS[template] is not _FILE:
        files["parameters.yaml"] += "  host: 127.0.0.1\n  database: brewery\n  user: brewery\n"
        files[".hydra/secrets"] += "db_password=\n"
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise JobError(f"{folder / taken[0]} exists already, so nothing was written", hint="Give a new folder.")
    with trying_to("create the project", str(folder)):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch(0o600 if name == ".hydra/secrets" else 0o666, exist_ok=False)
            (folder / name).write_text(text, encoding="utf-8")
    return sorted(files)
