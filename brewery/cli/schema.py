"""`brewery schema`: JSON Schema for editors."""

from __future__ import annotations

import json

import click

from brewery.manifest.sections import KEYS


@click.command()
@click.argument("manifest", required=False, type=click.Choice([*KEYS, "workflow", "thread"]))
def schema(manifest: str | None) -> None:
    """Print the JSON Schema of a manifest; by default, one that fits any of a job's four."""
    from brewery.manifest.json_schema import json_schema
    from brewery.workflow.json_schema import thread_schema, workflow_schema

    of_project = {"workflow": workflow_schema, "thread": thread_schema}
    click.echo(json.dumps(of_project[manifest]() if manifest in of_project else json_schema(manifest), indent=2))
