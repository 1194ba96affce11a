"""How long the server's pages take to answer, with many runs in the history: `python -m benchmarks.pages`.

A page's time is that of all the API requests which it makes, one after the other, to a real `brewery serve`.
The history is one real run of the possums example, copied; half of the copies belong to one workflow.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter

import click
import httpx

from benchmarks import options
from benchmarks.report import table
from brewery.workflow.history.database import HistoryDatabase

TARGET_MS = 200
BREWERY = [sys.executable, "-m", "brewery"]
POSSUMS = Path(__file__).parents[1] / "examples" / "possums"


def make_workspace(root: Path, runs: int, workflows: int) -> None:
    shutil.copytree(POSSUMS, root, ignore=shutil.ignore_patterns(".brewery", "*.db*"))
    subprocess.run([*BREWERY, "workflow", "run"], cwd=root, check=True, capture_output=True)
    (root / ".hydra").mkdir()
    (root / "workflows").mkdir()
    others = [f"workflows/copy{number}.yaml" for number in range(1, workflows)]
    for path in others:
        (root / path).write_text((root / "workflow.yaml").read_text().replace("job: .", "job: .."))

    with closing(HistoryDatabase(root)) as database, database.transaction():
        (run,) = database.select("SELECT * FROM runs")
        steps, lines = database.select("SELECT * FROM steps"), database.select("SELECT * FROM logs")
        for number in range(2, runs + 1):
            path = others[number // 2 % len(others)] if others and number % 2 else run["path"]
            database.insert("runs", {**run, "id": number, "path": path})
            for step in steps:
                database.insert("steps", {**step, "run": number})
            for line in lines:
                database.insert("logs", {**line, "id": None, "run": number})


def pages(run: int) -> dict[str, list[str]]:
    def run_page(key: str) -> list[str]:
        return [f"runs/{run}{rest}" for rest in ("", "/steps", f"/step?key={key}", f"/log?key={key}")]

    grid = "workflows/workflow/grid?limit=31"
    return {
        "Workflows": ["workflows"],
        "Grid": ["workflows/workflow", grid],
        "Grid, oldest runs": ["workflows/workflow", f"{grid}&before=100"],
        "Runs": ["runs?limit=51"],
        "Runs, a filter that finds none": ["runs?limit=51&workflow=workflow&state=failed"],
        "Graph and a step's log": run_page("report"),
        "Graph, mapped step open": [*run_page("load"), f"runs/{run}/steps?parent=load&limit=50"],
        "Jobs": ["jobs"],
        "API": ["openapi.json"],
    }


def time_ms(client: httpx.Client, paths: list[str]) -> float:
    start = perf_counter()
    for path in paths:
        client.get(path).raise_for_status()
    return (perf_counter() - start) * 1000


@click.command(help=__doc__, context_settings=options.SETTINGS)
@click.option("--recorded", default=10_000, type=click.IntRange(1), help="Runs in the history.")
@click.option("--workflows", default=20, type=click.IntRange(1), help="Workflows in the workspace.")
@click.option("--runs", default=20, type=click.IntRange(1), help="How often each page is asked for.")
@click.option("--dir", "parent", type=options.FOLDER, help="Where to put the workspace.")
def main(recorded: int, workflows: int, runs: int, parent: Path | None) -> None:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        root = Path(folder) / "workspace"
        make_workspace(root, recorded, workflows)
        command = ["env", "BREWERY_TOKEN=", *BREWERY, "serve", "--workspace", str(root), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                assert server.stdout
                address, token = server.stdout.readline().strip().split("#token=")
                headers = {"Authorization": f"Bearer {token}"}
                with httpx.Client(base_url=f"{address}api/", headers=headers, trust_env=False) as client:
                    times = {
                        page: [time_ms(client, paths) for _ in range(runs)] for page, paths in pages(recorded).items()
                    }
            finally:
                server.terminate()

    rows = [[page, f"{statistics.median(each):.0f}", f"{max(each):.0f}"] for page, each in times.items()]
    click.echo(f"{recorded:,} runs of {workflows} workflows. The target is {TARGET_MS} ms.\n")
    click.echo(table([["Page", "Median, ms", "Slowest, ms"], *rows]))
    if max(map(max, times.values())) > TARGET_MS:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
