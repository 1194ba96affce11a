"""What users made for release 0.1.0 works unchanged. Never adapt these tests to a later change.

The examples come from git, so their tests skip in a source distribution. `workflow/` has the tests of old histories.
"""

import subprocess
from contextlib import closing

import pytest

from brewery.coordinator.cluster.choice import open_executor
from tests.cluster.hosts import brewers
from tests.manual import ROOT, run

RELEASE = "1b36259"
# The secrets are the published examples of ZeroMQ's manual.
KEY_FILE = """{
  "format": "brewery-key",
  "version": 1,
  "coordinator": "JTKVSB%%)wK0E.X)V>+}o?pNmC{O&4W4b!Ni{Lh6",
  "brewer": "D:)Q[IlAW!ahhC2ac:9*A}h:p?([4%wOTJ%JR%cs"
}
"""
EXAMPLES = {
    "airflow": ("cd clean_orders; brewery run; cat out/monday.csv", "1,FR,7.63,5,38.15\n3,PT,120.0,1,120.0\n"),
    "call": ("brewery run; cat out/labels.csv", "beer,abv\nOwl,7.5\nFox,4.5\n"),
    "orders": ("python generate.py 1000; brewery workflow run", "2/2 steps OK"),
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
    "possums": ("brewery workflow run", " of 104 rows"),
    "python": (
        "printf 'id,customer_id,country,price,qty\\n1,7,FR,2.5,4\\n' > in; python clean_orders.py in out; cat out",
        "1,7,FR,2.5,4,10.0\n",
    ),
    "rename": ("brewery run; cat out/result.csv", "customer_id,order_total\n0042,18.50\n0107,230\n0815,7.25\n"),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path):
    archive = subprocess.run(f"git archive {RELEASE}:examples/{name}", shell=True, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the project's git history is not here")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    script, expected = EXAMPLES[name]
    assert expected in run(script, tmp_path)


def test_key_file(job, tmp_path):
    (key := tmp_path / "cluster.key").write_text(KEY_FILE)
    key.chmod(0o600)
    with closing(open_executor(0, listen="127.0.0.1:0", key_file=key)) as cluster, brewers(cluster.address, key, 1):
        assert job.write("a\nz\ny\n", "[sort: {by: a}]").result(executor=cluster) == "a\ny\nz\n"
