"""`brewery state`: show, or forget, what an incremental job has loaded."""

from __future__ import annotations

import json
from pathlib import Path

import click

from brewery.cli.job_options import job_options
from brewery.declarations.secrets import mask, masking_errors
from brewery.errors import escaped
from brewery.manifest import LoadOptions, load_job

_SHOWN_FILES = 20


@click.command()
@job_options
@click.option("--reset", is_flag=True, help="Forget it, so that the next run loads everything. The rows stay.")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON, with every file.")
def state(path: Path, options: LoadOptions, reset: bool, as_json: bool) -> None:
    """Show what the incremental job in the folder PATH has loaded."""
    from brewery.coordinator.state.increments import describe_state, reset_state

    job = load_job(path, options)
    with masking_errors(job.secrets):
        if reset:
            reset_state(job)
        facts = describe_state(job)
    target = job.destinations[-1].describe()
    if as_json:
        click.echo(mask(json.dumps({"destination": target, **facts}, ensure_ascii=False), job.secrets))
        return
    if reset:
        lines = [f"The next run loads everything again. The rows in {target} are still there."]
    elif not facts["time"]:
        lines = [f"{facts['feed']} has loaded nothing into {target}."]
    else:
        lines = [f"{facts['feed']} has loaded {facts['rows']:,} row(s) into {target}, last at {facts['time']}."]
        if files := facts.get("files"):
            lines.append(f"  {len(files):,} file(s)" + (", which end with:" if len(files) > _SHOWN_FILES else ":"))
            lines += [f"    {name}" for name in files[-_SHOWN_FILES:]]
        elif "cursor" in facts:
            lines.append(f"  {facts['cursor']} has reached {facts['last']}")
    click.echo("\n".join(escaped(mask(line, job.secrets)) for line in lines))
