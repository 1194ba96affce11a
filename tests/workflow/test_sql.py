import csv
import json
import os
import shutil
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SQLITE = {"type": "sqlite", "connection": {"path": "cellar.db"}}
KEGS = "CREATE TABLE kegs (lot TEXT, litres INT); INSERT INTO kegs VALUES ('a', 5), ('b', -1), ('b', NULL)"


def test_values_are_bound_and_rows_are_results(flow):
    flow.put(
        "query.sql", "\ufeffSELECT {{ param:x }} AS pasted, :lot AS bound, count(*) AS n FROM kegs WHERE lot != :lot"
    )
    steps = {
        "fill": {"sql": {**SQLITE, "statement": KEGS}},
        "ask": {"sql": {**SQLITE, "file": "query.sql", "parameters": {"lot": "{{ param:x }}"}}, "depends_on": "fill"},
        "each": {"log": {"message": "{{ param:row.n }}"}, "for_each": {"items": "{{ step:ask.rows }}", "as": "row"}},
    }
    steps["each"]["depends_on"] = "ask"
    text = "'; DROP TABLE kegs; --"
    flow.write(steps).run(x=text)
    assert flow.steps["fill"].result["row_count"] == 3
    assert flow.steps["ask"].result["rows"] == [{"pasted": text, "bound": text, "n": 3}]
    assert flow.log()[-1] == "3"


@pytest.mark.parametrize("statement", ["SELECT 'CREATE'", "DELETE FROM kegs", "PRAGMA integrity_check"])
def test_a_mistyped_sqlite_path_is_missing_and_stays_so(flow, statement):
    step = flow.act("sql", {"type": "sqlite", "connection": {"path": "new/celar.db"}, "statement": statement})
    assert "no such file" in step.error
    assert not (flow.path / "new").exists()


@pytest.mark.parametrize(("count", "state"), [(100_000, "succeeded"), (100_001, "failed")])
def test_a_result_has_a_limit(flow, count, state):
    numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers) SELECT n FROM numbers"
    flow.act("sql", {**SQLITE, "statement": KEGS})
    step = flow.act("sql", {**SQLITE, "statement": f"{numbers} LIMIT {count}"})
    assert (step.state, "more than 100,000 rows" in (step.error or "")) == (state, state == "failed")


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"table": "kegs", "rules": {"max": {"litres": 5}, "not_null": "lot"}}, None),
        ({"query": "SELECT * FROM kegs WHERE lot = {{ param:x }}", "rules": {"min": {"litres": 0}}}, None),
        ({"table": "kegs", "rules": {"min": {"litres": 0}}}, "1 row breaks the rule min: litres 0"),
        ({"table": "kegs", "rules": {"unique": "lot"}}, "the rule unique: lot"),
        ({"table": "kegs", "rules": {"not_null": "litres"}}, "the rule not_null: litres"),
        ({"table": "kegs", "rules": {"expr": "lot == {{ param:x }}"}}, "2 rows break"),
        ({"table": "casks", "rules": {"unique": "lot"}}, "no such table"),
    ],
)
def test_sql_check(flow, params, error):
    flow.act("sql", {**SQLITE, "statement": KEGS})
    step = flow.act("sql_check", {**SQLITE, **params}, x="a")
    assert error in step.error if error else step.state == "succeeded"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_flags(request):
    if request.param == "sqlite":
        yield []
        return
    if not (url := os.environ.get("BREWERY_TEST_POSTGRESQL")):
        required = os.environ.get("BREWERY_TEST_REQUIRE_SERVERS") == "1"
        (pytest.fail if required else pytest.skip)("BREWERY_TEST_POSTGRESQL is not set")
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield ["--env", "postgresql", "-P", f"connection={json.dumps({'url': url, 'schema': schema})}"]
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


def copy_example(name, flow):
    ignored = shutil.ignore_patterns(".brewery", "*.db*", "data")
    shutil.copytree(EXAMPLES / name, flow.path, dirs_exist_ok=True, ignore=ignored)


def test_possums(flow, database_flags):
    copy_example("possums", flow)
    tails = defaultdict(list)
    for file in flow.path.glob("input/*.csv"):
        for row in csv.DictReader(file.read_text().splitlines()):
            if "NA" not in row.values():
                tails[row["sex"], row["Pop"]].append(float(row["taill"]))
    for _ in range(2):
        done = flow.command("workflow", "run", "--json", *database_flags)
        assert "Loaded 101 of 104 rows." in done.stderr
        rows = json.loads(done.stdout)["steps"][3]["result"]["rows"]
        assert {(row["sex"], row["pop"]): (row["n"], row["average_tail_length"]) for row in rows} == {
            group: (len(lengths), pytest.approx(fmean(lengths))) for group, lengths in tails.items()
        }

    flow.put("input/possum_6.csv", flow.read("input/possum_1.csv").split("\n")[0] + "\n200,1,Vic,f,-1" + ",1" * 9)
    done = flow.command("workflow", "run", *database_flags)
    assert done.returncode == 1 and "Step 'check_ages' FAILED" in done.stderr


def test_the_orders_example(flow):
    copy_example("orders", flow)
    flow.put("data/orders.csv", "id,customer_id,country,price,qty\n1,1,FR,2.5,2\n2,1,FR,-1,1\n")
    done = flow.command("workflow", "run")
    assert "│ 1 rows written in" in done.stderr and "2/2 steps OK" in done.stderr
