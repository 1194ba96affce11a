"""`brewery keygen`: make the key file for a cluster."""

from __future__ import annotations

import click


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, readable=False))
def keygen(file: str) -> None:
    """Write a new key to FILE, for `run --listen` and `brewer --connect`."""
    from brewery.wire.keys import create_key_file

    create_key_file(file)
    click.echo(
        f"Wrote {file}. Copy it to every host, and keep it private: it lets its holder run code there.", err=True
    )
