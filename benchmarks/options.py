"""The command-line options that the benchmarks share."""

from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
SETTINGS = {"show_default": True, "help_option_names": ["-h", "--help"]}

scale = click.option(
    "--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies the rows of the inputs."
)
root = click.option("--dir", "root", default="/dev/shm/brewery-bench", type=FOLDER, help="For inputs and jobs.")
delete_inputs = click.option("--delete-inputs", is_flag=True, help="Delete each input once no later case needs it.")
saved_results = click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
