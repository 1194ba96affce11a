"""The order in which results reach a stage. The futures here stand in for brewers."""

from concurrent.futures import Future

from brewery.coordinator.run.ordering import as_done
from brewery.wire.messages import Result


def test_a_slow_task_holds_up_no_others_but_keeps_its_credit():
    futures, taken = [], []

    def submit(task):
        futures.append(Future())
        assert len(futures) - len(taken) <= 2
        if task:
            futures[-1].set_result(Result(rows=[-task]))
        return futures[-1]

    for task, result in as_done(iter(range(5)), submit, lambda: 2, lambda: futures[0].set_result(Result(rows=[0]))):
        taken.append((task, *result.rows))
    assert taken == [(1, -1), (2, -2), (3, -3), (4, -4), (0, 0)]
