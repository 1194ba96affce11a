"""Random chains of steps on random tables must agree with the oracle, however the work is cut.

`BREWERY_TEST_SEEDS=5000` tries more of them, and `BREWERY_TEST_SEEDS=1000:2000` a range.
"""

import os
from random import Random

import pytest

from brewery.errors import DataError
from brewery.steps import STEPS
from tests.steps.chains import OPS, Chain

SEEDS = range(*map(int, os.environ.get("BREWERY_TEST_SEEDS", "150").split(":")))


def test_every_step_can_be_chosen():
    # The first two run the user's own code, and the third needs a second destination.
    assert set(OPS) == set(STEPS) - {"script", "call", "pour"}


@pytest.mark.parametrize("seed", SEEDS)
def test_chain_agrees_with_the_oracle(job, seed):
    random = Random(seed)
    chain = Chain(random)
    keeps_rejects = random.random() < (0.8 if chain.table.bad_rows else 0.2)
    rejects = {"rejects": {"table": "rejects.csv"}} if keeps_rejects else {}
    job.write(chain.data, chain.steps, other=chain.other_data, **rejects)
    print((job.path / "transformations.yaml").read_text())

    size = len(chain.data) + len(chain.table.text())
    cut = {"chunk_bytes": max(size // random.choice([2, 5, 12, 30]), 1)}
    accounts = []
    for settings in (random.choice([{}, cut]), {**cut, "memory_bytes": 1, "rewrites": seed % 2 == 0}):
        if chain.is_hopeless or (chain.table.bad_rows and not keeps_rejects):
            with pytest.raises(DataError) as raised:
                job.run(**settings)
            assert not job.output.exists()
            accounts.append(str(raised.value))
        else:
            report = job.run(**settings)
            assert job.output.read_bytes().decode() == chain.table.text(), settings
            assert (report.rows_written, report.rows_rejected) == (len(chain.table.rows), chain.table.bad_rows)
            rejected = keeps_rejects and (job.path / "rejects.csv").read_bytes()
            stops_early = any("limit" in step for step in chain.steps)
            accounts.append((stops_early or (report.rows_read, report.rows_filtered), rejected))
    assert accounts[0] == accounts[1]
