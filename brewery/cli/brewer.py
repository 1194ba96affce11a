"""`brewery brewer`: lend this host's cores to a coordinator elsewhere."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

import click

from brewery.coordinator.cluster.pool import Pool
from brewery.errors import JobError, OutsideError
from brewery.system import system

if TYPE_CHECKING:
    from brewery.wire.headers import ForkOrder


@click.command()
@click.option("--connect", required=True, metavar="tcp://HOST:PORT", help="Where `brewery run --listen` listens.")
@click.option("--key-file", required=True, metavar="FILE", help="The same key as the coordinator's.")
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="How many brewers to start. [all cores]")
def brewer(connect: str, key_file: str, workers: int | None) -> None:
    """Work for a coordinator on another host, job after job, until stopped."""
    import msgpack

    from brewery.wire.keys import read_key_file
    from brewery.wire.tcp import Address

    try:
        address = Address.parse(connect)
        if address.host == "*" or not address.port:
            raise JobError("name the coordinator's host and port")
    except JobError as error:
        raise click.BadParameter(error.message, param_hint="--connect") from None
    order: ForkOrder = {
        "connect": address,
        "keys": read_key_file(key_file),
        "brewers": workers or system.usable_cores(),
    }

    with closing(Pool()) as pool, open(pool.reports_fd, "rb", buffering=0, closefd=False) as reports:
        pool.start(msgpack.packb(order))
        click.echo(f"Waiting for a coordinator at {address}.", err=True)
        joined: set[bytes] = set()
        for name, event, detail in msgpack.Unpacker(reports):
            if event == "refused":
                hint = "Both sides need the same key file, and the same versions of Brewery, Python and Polars."
                raise OutsideError(f"refused by the coordinator at {address}: {detail}", hint=hint)
            if event == "joined":
                if not joined:
                    click.echo("Connected.", err=True)
                joined.add(name)
                continue
            if event == "died":
                click.echo(f"A brewer {detail}; starting another.", err=True)
            elif joined == {name}:
                click.echo("Disconnected; waiting for the next job.", err=True)
            joined.discard(name)
    raise pool.failure()
