"""Every code block of the manual, and every folder of examples. Where one is not run, its test says why."""

import gzip
import json
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
import yaml

from brewery.manifest import LoadOptions, load_job
from brewery.steps import STEPS
from tests.cluster.hosts import free_address, until
from tests.connectors.objects.minio import s3
from tests.connectors.stores.documents import MongoDB, OpenSearch
from tests.connectors.stores.sql import Mysql, Postgresql
from tests.connectors.web_api.server import api
from tests.manual import PAGES, ROOT, blocks, commands, parse, run, shell, swap

__all__ = ["api", "s3"]

COVERED = set()
PRICES, TOTALS = "price,qty\n2.5,4\n-1,1\n", "price,qty,total\n2.5,4,10.0\n"


def covers(page):
    """Gives a test the page's `texts`. It unpacks them all, so one more block fails it."""
    COVERED.add(page)
    return pytest.mark.parametrize("texts", [[block.text for block in blocks(page)]], ids=[page])


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def copy_example(name, folder):
    made_by_runs = shutil.ignore_patterns(".brewery", "*.db*", "data", "out")
    return shutil.copytree(ROOT / "examples" / name, folder / "examples" / name, ignore=made_by_runs)


def copy_job(source, steps="[]"):
    """A job that appends to out.csv in its own folder."""
    return f"""
        sources: {{rows: {{type: csv, extract: {{table: "{source}"}}}}}}
        destinations: {{copy: {{type: csv, load: {{table: out.csv, mode: append}}}}}}
        pipeline: {{from: rows, to: copy}}
        steps: {steps}
    """


def workflow_of(name, steps):
    return yaml.safe_dump({"workflow": {"name": name, "steps": yaml.safe_load(steps)}})


@contextmanager
def in_background(command, folder, **variables):
    with subprocess.Popen(**shell(f"exec {command}", folder, **variables), stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_every_page_with_a_block_has_a_test():
    assert {page for page in PAGES if blocks(page)} == COVERED


@covers("README.md")
def test_readme(texts, tmp_path):
    make, first_look, manifest, script, program = texts
    put(tmp_path, {"flights.csv": PRICES})
    assert "qty" in run(first_look, tmp_path) and (tmp_path / "flights.parquet").exists()
    parse(make)  # It builds the checkout, and runs these tests.
    put(tmp_path, {"orders/orders.csv": PRICES, "orders/pipeline.yaml": manifest, "program.py": program})
    for each in (script, "python program.py"):
        run(each, tmp_path)
        assert run("cat orders/out/clean.csv; rm -r orders/out", tmp_path) == TOTALS


def follow(page, folder):
    """Save each block that has a title, run each command, and look for the lines that the page shows."""
    for language, title, text in blocks(page):
        if title:
            put(folder, {title: text})
            continue
        assert language == "console" and text.startswith("$ ")
        for command, *shown in map(str.splitlines, text.split("$ ")[1:]):
            said = run(command, folder, code=1 if ", column " in "".join(shown) else 0)
            for line in shown:
                assert " ".join(line.split()) in " ".join(said.split()), command
            if command.startswith("cat result."):
                assert said.splitlines() == shown


@covers("docs/tutorial.md")
def test_tutorial(texts, tmp_path):
    follow("docs/tutorial.md", tmp_path)


@covers("docs/cookbook.md")
def test_cookbook(texts, tmp_path):
    follow("docs/cookbook.md", tmp_path)


@covers("docs/steps.md")
def test_steps(texts):
    """steps/test_steps.py runs each step's example."""
    assert texts == [step.example.steps.rstrip() + "\n" for step in STEPS.values()]


@covers("docs/expressions.md")
def test_expressions(texts, job):
    (steps,) = texts
    cast = "- cast: {mapping: {price: float, total: float, qty: int}}\n"
    job.write("region,price,total,qty\nEU,1,10,3\nUS,1,5,0\nEU,0,1,1\nUK,1,1,1\n", cast + steps)
    assert job.result() == "region,price,total,qty,each\nEU,1.0,10.0,3,3.33\nUS,1.0,5.0,0,\n"


@covers("docs/manifests.md")
def test_parameters(texts, tmp_path):
    manifest, parameters = texts
    orders = "region\n" + "US\nEU\n" * 12
    put(tmp_path, {"orders-monday.csv": orders, "parameters.yaml": parameters, "pipeline.yaml": manifest})
    assert "day" in run("brewery validate", tmp_path, code=1)
    run("brewery run -P day=monday", tmp_path)
    assert (tmp_path / "out/clean.csv").read_text() == "region\n" + "EU\n" * 10


@covers("docs/values.md")
def test_values(texts, job):
    (steps,) = texts
    job.write('price,qty,day,paid\n"$1,200.50",NA,01/02/2031,2031-02-01 09:30\n', steps)
    assert job.result() == "price,qty,day,paid\n1200.50,,2031-02-01,2031-02-01 09:30:00+01:00\n"


@covers("docs/running.md")
def test_running(texts, job):
    script, pipeline, first_look = texts
    put(job.path, {"orders/orders.csv": PRICES, "orders/pipeline.yaml": copy_job("orders.csv")})
    run(script + first_look, job.path)
    assert (job.path / "orders/out.csv").read_text() == PRICES
    assert run("brewery copy shop.db - 2>/dev/null", job.path) == "price,qty\n2.5,4\n"

    job.write("n\nx\n" + "1\n" * 100, "[cast: {mapping: {n: int}}]")
    put(job.path, {"pipeline.yaml": swap(pipeline, {"orders": "main", "clean": "result"})})
    assert job.result() == "n\n" + "1\n" * 100
    assert "\nin.csv,2,n," in (job.path / "out/rejects.csv").read_text()


@covers("docs/csv.md")
def test_csv(texts, job):
    (manifest,) = texts
    put(job.path, {f"data/orders-{n}.csv.gz": gzip.compress(b"id\n%d\n" % n) for n in (1, 2)})
    put(job.path, {"pipeline.yaml": manifest + "pipeline: {from: orders, to: clean}"})
    job.run()
    assert (job.path / "out/orders.csv").read_text() == "id\n1\n2\n"


@covers("docs/formats.md")
def test_formats(texts, job):
    events, log = (yaml.safe_load(text)["sources"] for text in texts)
    put(job.path, {"data/events-1.jsonl.gz": gzip.compress(b'{"id": 1, "user": {"name": "Owl"}}\n')})
    assert job.write(source=events["events"]).result() == "id,user.name\n1,Owl\n"
    put(job.path, {"logs/app.log.1": "2031-01-30 08:00:00 ERROR no hops\n  at mash\n"})
    expected = 'time,level,message\n2031-01-30 08:00:00,ERROR,"no hops\n  at mash"\n'
    assert job.write(source=log["app"]).result() == expected


@covers("docs/fixed.md")
def test_fixed(texts, job):
    (manifest,) = texts
    put(job.path, {"data/ledger-1.txt": f"{'A-1':8}{'Owl Inn':32}{'12.50':>12}\n"})
    assert (
        job.write(source=yaml.safe_load(manifest)["sources"]["ledger"]).result()
        == "account,name,amount\nA-1,Owl Inn,12.50\n"
    )


@covers("docs/excel.md")
def test_excel(texts, job):
    (sections,) = map(yaml.safe_load, texts)
    job.write(PRICES, destination={"type": "excel", "load": {"table": "data/sales.xlsx", "sheet": "March"}}).run()
    job.write(source=sections["sources"]["sales"], destination=sections["destinations"]["report"]).run()
    assert (
        job.write(source={"type": "excel", "extract": {"table": "out/report.xlsx", "sheet": "Sales"}}).result()
        == PRICES
    )


def run_between(job, manifest, source, destination, monkeypatch):
    """The manual's hosts are made up. So its job is validated as it stands, and then run on the test servers."""
    for name in re.findall(r"\$\{(?:ENV|SECRET):(\w+)\}", manifest):
        monkeypatch.setenv(name.upper(), "mongodb://unused" if name.endswith("URI") else "unused")
    sections = yaml.safe_load(manifest)
    ((start, reading),), ((end, loading),) = sections["sources"].items(), sections["destinations"].items()
    put(job.path, {"parameters.yaml": "parameters: {since: 2031-01-30}"})
    sections["pipeline"] = {"from": start, "to": end}
    put(job.path, {"pipeline.yaml": yaml.safe_dump(sections)})
    load_job(job.path, LoadOptions(strict=True))

    for declared, store, key in ((reading, source, "extract"), (loading, destination, "load")):
        declared["connection"] = store.connection
        declared[key] = json.loads(re.sub(r"(sales\.)?orders", store.table, json.dumps(declared[key])))
    put(job.path, {"pipeline.yaml": yaml.safe_dump(sections)})
    for _ in range(2):  # Both are upserts.
        job.run()


@covers("docs/databases.md")
def test_databases(texts, job, monkeypatch):
    (manifest,) = texts
    with (shop := Mysql(job.path)).cleanup, (warehouse := Postgresql(job.path)).cleanup:
        shop.sql("CREATE TABLE $t (id int, day date); INSERT INTO $t VALUES (1, '2031-01-29'), (2, '2031-01-30')")
        run_between(job, manifest, shop, warehouse, monkeypatch)
        assert warehouse.sql("SELECT id FROM $t") == [(2,)]


@covers("docs/duckdb.md")
def test_duckdb(texts, job):
    (manifest,) = texts
    warehouse = yaml.safe_load(manifest)["destinations"]["warehouse"]
    job.write("id,name\n1,old\n1,new\n", destination=warehouse).run()
    source = {"type": "duckdb", "connection": warehouse["connection"], "extract": {"table": "sales.orders"}}
    assert job.write(source=source).result() == "id,name\n1,new\n"


@covers("docs/delta.md")
def test_delta(texts, job):
    (manifest,) = texts
    for year in (2030, 2031):
        job.write(f"id,year\n1,{year}\n", destination=yaml.safe_load(manifest)["destinations"]["lake"]).run()
    assert job.write(source={"type": "delta", "extract": {"table": "lake/orders"}}).result() == "id,year\n1,2031\n"


@covers("docs/document-stores.md")
def test_document_stores(texts, job, monkeypatch):
    (manifest,) = texts
    with (shop := MongoDB(job.path)).cleanup, (search := OpenSearch(job.path)).cleanup:
        orders = [("paid", 29), ("paid", 30), ("open", 31)]
        shop.seed({"n": day, "status": status, "placed": datetime(2031, 1, day)} for status, day in orders)
        run_between(job, manifest, shop, search, monkeypatch)
        assert [document["n"] for document in search.documents()] == [30]


@covers("docs/incremental.md")
def test_incremental(texts, tmp_path):
    (script,) = texts
    said = run(script, tmp_path)
    assert "nothing new to load" in said and "copy has loaded 2 row(s) into orders" in said


@covers("docs/changing-columns.md")
def test_changing_columns(texts, tmp_path):
    (script,) = texts
    assert "orders: column 'beer' was added, as TEXT" in run(script, tmp_path)
    assert "id,kegs,beer\n1,7,\n2,,Fox\n" in run("brewery copy shop.db -", tmp_path)


@covers("docs/nightly.md")
def test_nightly(texts, tmp_path):
    manifest, monday, tuesday, wednesday, thursday = texts
    folder = copy_example("nightly", tmp_path)
    assert manifest == (folder / "pipeline.yaml").read_text()
    assert "nothing new to load" in run(monday, folder)
    assert "Loaded 1 row(s) into orders. Rejects left: 0." in run(tuesday, folder)
    assert "column 'shop' was added" in run(wednesday, folder)
    assert "4 file(s)" in run(thursday, folder)
    assert run("brewery copy shop.db - --table orders --select id,total,shop 2>/dev/null", folder).split()[1:] == [
        *("1,240.00,", "2,95.50,", "3,145.00,", "5,382.00,", "4,1080.00,", "6,160.00,Leeds", "7,362.50,York")
    ]
    assert [line.split(",")[:2] for line in (folder / "rejects.csv").read_text().splitlines()[1:]] == [
        ["inbox/thursday.csv", "3"]
    ]


@covers("docs/object-stores.md")
def test_object_stores(texts, job, s3, monkeypatch):
    install, manifest = texts
    parse(install)
    s3.put("2024/05/a.csv.gz", gzip.compress(PRICES.encode()))
    monkeypatch.setenv("LAKE_KEY", s3.connection["access_key_id"])
    monkeypatch.setenv("LAKE_SECRET", s3.connection["secret_access_key"])
    here = {"https://minio.example.com:9000": s3.connection["endpoint"], "s3://sales/": s3.url("")}
    assert job.write(source=yaml.safe_load(swap(manifest, here))["sources"]["orders"]).result() == PRICES


@covers("docs/web-apis.md")
def test_web_apis(texts, job, api, monkeypatch):
    (manifest,) = texts
    monkeypatch.setenv("SHOP_TOKEN", "secret")
    pages = {None: {"data": [{"id": 1}], "meta": {"next_cursor": "a"}}, "a": {"data": [{"id": 2}]}}
    here = {"https://api.example.com": api(lambda request: pages[request.query.get("cursor")]).url}
    assert job.write(source=yaml.safe_load(swap(manifest, here))["sources"]["orders"]).result() == "id\n1\n2\n"


@covers("docs/partitions.md")
def test_partitions(texts, job):
    command, manifest = texts
    put(job.path, {"sales.csv": "year,city,kegs\n2030,Leeds,1\n"})
    run(command, job.path)
    job.write(
        "year,city,kegs\n2031,Köln,2\n",
        "- cast: {mapping: {kegs: int}}",
        destination=yaml.safe_load(manifest)["destinations"]["lake"],
    ).run()
    assert run("brewery copy sales -", job.path).startswith("kegs,year,city\n1,2030,Leeds\n2,2031,Köln\n")


@covers("docs/python.md")
def test_python(texts, tmp_path):
    put(tmp_path, {"orders.csv": "id,customer_id,country,price,qty\n1,7,FR,2.5,4\n2,8,DE,-1,1\n"})
    put(tmp_path, {"customers.csv": "customer_id,name\n7,Owl Inn\n", "program.py": "".join(texts)})
    assert run("python program.py", tmp_path).startswith("2 1 ")
    assert run("tail -qn +2 refunds.csv countries.csv", tmp_path) == "2,8,DE,-1.0,1\nFR,4\n"
    assert run("tail -qn +2 clean.csv invoices.csv", tmp_path) == "1,7,FR,2.5,4,10.0\n7,12.0,Owl Inn\n"


@covers("docs/extending.md")
def test_entry_points(texts):
    """They are those of the example plugin, which is installed and run."""
    (shown,) = map(tomllib.loads, texts)
    plugin = tomllib.loads((ROOT / "examples/plugin/pyproject.toml").read_text())
    assert shown["project"]["entry-points"] == plugin["project"]["entry-points"]


@covers("docs/workflows.md")
def test_workflows(texts, tmp_path):
    nightly, group, alert = texts
    put(tmp_path, {"workflow.yaml": alert})
    assert "fetch failed on 2" in run("! brewery workflow run", tmp_path)

    put(tmp_path, {"workflow.yaml": nightly, "jobs/load/pipeline.yaml": copy_job("{{ param:file }}")})
    put(tmp_path, {"inbox/a.csv": PRICES, "inbox/b.csv": PRICES})
    assert "Loaded 4 rows from 2 files." in run("brewery workflow run", tmp_path)

    put(tmp_path, {"workflow.yaml": workflow_of("regions", group), "fetch.sh": 'printf "region\\n$1\\n" > $1.csv'})
    put(tmp_path, {"jobs/load/pipeline.yaml": copy_job("../../{{ param:region }}.csv")})
    run("chmod +x fetch.sh; rm jobs/load/out.csv; brewery workflow run", tmp_path)
    assert sorted((tmp_path / "jobs/load/out.csv").read_text().split()) == ["eu", "region", "us"]


@covers("docs/rollback.md")
def test_rollback(texts, tmp_path):
    (workflow,) = texts
    put(tmp_path, {"workflow.yaml": workflow, "jobs/load/pipeline.yaml": copy_job("in.csv"), "check.sh": "exit 1"})
    put(tmp_path, {"jobs/load/in.csv": PRICES})
    assert "Step 'undo load' OK" in run("chmod +x check.sh; brewery workflow run", tmp_path, code=1)
    assert not (tmp_path / "ready").exists()
    assert not (tmp_path / "jobs/load/out.csv").exists()


@covers("docs/projects.md")
def test_projects(texts, tmp_path):
    order, thread, report, intake, triggers = texts
    project = tmp_path / "ordered"
    for name in ("extract", "sales", "stock"):
        step = f"[{{name: note, type: action, action: bash, params: {{command: echo {name} >> order}}}}]"
        put(project, {f"workflows/{name}.yaml": workflow_of(name, step)})
    put(project, {"workflows/thread.yaml": swap(order, {"10s": "10ms", "5s": "5ms"})})
    run("mkdir .hydra; brewery run", project)
    first, *others = (project / "order").read_text().split()
    assert (first, sorted(others)) == ("extract", ["sales", "stock"])

    put(tmp_path, {"workflows/thread.yaml": swap(thread, {"10s": "10ms"}), "triggers.yaml": triggers})
    put(tmp_path, {"workflows/report.yaml": report, "workflows/intake.yaml": intake})
    put(tmp_path, {f"workflows/{name}.yaml": f"workflow: {{name: {name}, steps: []}}" for name in ("fresh", "cached")})
    put(
        tmp_path,
        {
            "malt/workflow.yaml": "workflow: {name: m, steps: []}",
            "malt/parameters.yaml": "parameters: {lot: A, week: w1}",
        },
    )
    printed = run("mkdir .hydra malt/.hydra; brewery run; brewery trigger validate", tmp_path)
    assert printed.count("'cached' runs in place of 'fresh'") == printed.count("A has 0 rows") == 2
    assert "a.csv has come" in run("brewery workflow run intake -P trigger.file=a.csv", tmp_path)


@covers("docs/server.md")
def test_server(texts, tmp_path):
    serve, nightly, trigger, hook, api = texts
    workspace = copy_example("possums", tmp_path)
    refresh = "workflow:\n  name: refresh\n  steps: [{name: orders, type: job, job: ../jobs/orders}]\n" + trigger
    put(workspace, {"workflows/nightly.yaml": nightly, "workflows/refresh.yaml": refresh, "jobs/orders/in.csv": PRICES})
    put(workspace, {"jobs/orders/pipeline.yaml": copy_job("in.csv")})
    secrets = {"BREWERY_TOKEN": "the-token", "REFRESH_HOOK": "the-secret"}

    with in_background(f"{serve.strip()} --port 0", tmp_path, BROWSER="true", **secrets) as server:
        here = {"http://127.0.0.1:5678/": server.stdout.readline().strip(), "curl": "curl -sS --fail-with-body"}

        def answer(command):
            return json.loads(run(swap(command, here), tmp_path, **secrets))

        list_runs, start = commands(api)
        start_nightly = swap(start, {"/workflow/": "/nightly/", '"folder": "input"': ""})
        started = [answer(each)["id"] for each in (hook, start, start_nightly)]

        def states():
            return [each["state"] for each in answer(list_runs) if each["id"] in started]

        until(lambda: not {"running", "queued"} & set(states()))
        assert states() == ["succeeded"] * 3


@covers("docs/benchmarks.md")
def test_benchmarks(texts):
    (script,) = texts
    parse(script)


@covers("docs/cluster.md")
def test_cluster(texts, tmp_path, monkeypatch):
    hosts, resume, dask, containers, bench = texts
    put(tmp_path, {"JOB/in.csv": PRICES, "JOB/pipeline.yaml": copy_job("in.csv")})
    address = free_address()
    keygen, brewer, coordinator = commands(swap(hosts, {"tcp://etl-1:7878": address, "tcp://0.0.0.0:7878": address}))
    run(keygen, tmp_path)
    with in_background(brewer, tmp_path):
        run(swap(coordinator, {"--listen": "--workers 0 --listen"}), tmp_path)  # Only the other host can do it.
    run(resume, tmp_path)
    assert (tmp_path / "JOB/out.csv").read_text() == PRICES + PRICES.partition("\n")[2]
    assert "All outputs are identical" in run(bench, tmp_path)

    monkeypatch.chdir(tmp_path)
    parse(dask)  # It needs a scheduler. cluster/test_dask.py has one.
    # These need a container engine. cluster/test_docker.py runs the compose file's own commands.
    compose = (ROOT / "docker/compose.yaml").read_text()
    assert all(f"${{{name}" in compose for name in re.findall(r"([A-Z_]+)=", containers))
    assert set(re.findall(r"--(?:scale|follow) (\w+)", containers)) < set(yaml.safe_load(compose)["services"])


@covers("examples/possums/README.md")
def test_possums(texts, tmp_path, monkeypatch):
    (script,) = texts
    folder = copy_example("possums", tmp_path)
    put(tmp_path, {"other/one.csv": (folder / "input/possum_1.csv").read_text()})
    lines = commands(swap(script, {"/data/possums": tmp_path / "other"}))
    said = run("\n".join(line for line in lines if "--env" not in line), tmp_path)
    assert (re.findall(r"Loaded \d+ of (\d+) rows", said), said.count("succeeded")) == (["104", "20"], 2)

    # The other lines need servers at their usual ports. workflow/test_sql.py runs the workflow on PostgreSQL.
    monkeypatch.chdir(tmp_path)
    for line in lines:
        if "--env" in line:
            parse(line)
            run(swap(line, {"workflow run": "workflow validate"}), tmp_path)


@covers("examples/airflow/README.md")
def test_airflow(texts, tmp_path, monkeypatch, capsys):
    """Airflow is too large to install for this, so a fake calls the DAG's tasks in turn."""
    (script,) = texts
    folder, name = re.fullmatch(
        r"export \w+=\$PWD/(\S+)\nairflow db migrate\nairflow dags test (\w+)\n", script
    ).groups()
    copy_example("airflow", tmp_path)
    settings = {}

    def task(function=None, **_):
        if function is None:
            return task
        function.expand = lambda file: [function(each) for each in file]
        function.__defaults__ = function.__defaults__ and (settings["params"],)
        return function

    fake = SimpleNamespace(task=task, dag=lambda **keys: settings.update(keys) or (lambda function: function))
    monkeypatch.setitem(sys.modules, "airflow.sdk", fake)
    monkeypatch.setenv("PATH", shell("", tmp_path)["env"]["PATH"])
    assert name in runpy.run_path(str(tmp_path / folder / "brewery_orders.py"))
    assert capsys.readouterr().out == "4 rows written from 2 files\n"


FOLDERS = {
    "call": ("brewery run; cat out/labels.csv", "beer,abv\nOwl,7.5\nFox,4.5\n"),
    "rename": ("brewery run; cat out/result.csv", "customer_id,order_total\n0042,18.50\n0107,230\n0815,7.25\n"),
    "nightly": ("cp -r deliveries inbox; brewery run; brewery state", "nightly has loaded 6 row(s)"),
    "orders": ("python generate.py 1000; brewery workflow run", "2/2 steps OK"),
    "python": (
        "printf 'id,customer_id,country,price,qty\\n1,7,FR,2.5,4\\n' > in; python clean_orders.py in out; cat out",
        "1,7,FR,2.5,4,10.0\n",
    ),
    "plugin": (
        """python -m pip install --no-index --no-deps --no-build-isolation --target site .
        mkdir job; cd job; echo '
          sources: {numbers: {type: counter, extract: {rows: 2}}}
          destinations: {pairs: {type: pairs, load: {table: out}}}
          pipeline: {from: numbers, to: pairs}
          steps: [redact: {column: n, keep: 1}]' > pipeline.yaml
        PYTHONPATH=../site brewery run; cat out""",
        "n='***1'\nn='***2'\n",
    ),
}


WITHOUT_A_PAGE = [
    each.name for each in ROOT.glob("examples/[a-z]*/") if f"examples/{each.name}/README.md" not in COVERED
]


@pytest.mark.parametrize("name", sorted(WITHOUT_A_PAGE))
def test_folder(name, tmp_path):
    script, expected = FOLDERS[name]
    assert expected in run(script, copy_example(name, tmp_path))
