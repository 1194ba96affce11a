"""Events in, instructions out."""

import pytest

from brewery.coordinator.cluster.dispatcher import Deliver, Dispatcher, Fail, GiveUp, Send

STORIES = {
    "the least loaded brewer gets the next task, up to two each": """
        0 joined a | 0 joined b
        0 submitted 1 > 1a | 0 submitted 2 > 2b | 0 submitted 3 > 3a | 0 submitted 4 > 4b | 0 submitted 5
        1 answered b 2 > done2 5b""",
    "a dead brewer's tasks go to another, and its late answer is ignored": """
        0 joined a | 0 submitted 1 > 1a | 0 joined b | 1 left a > 1b | 2 answered a 1 | 2 answered b 1 > done1""",
    "a slow brewer loses its task, and the second answer is ignored": """
        0 joined a | 0 submitted 1 > 1a | 0 joined b | 29 ticked | 31 ticked > 1b
        32 answered a 1 > done1 | 33 answered b 1 | 33 answered b 1""",
    "a long task is not handed round": """
        0 joined a | 0 submitted 1 > 1a | 0 joined b | 0 joined c | 31 ticked > 1b | 100 ticked""",
    "a task that keeps killing fails": """
        0 joined a | 0 submitted 1 > 1a | 1 left a | 2 joined b > 1b | 3 left b | 4 joined c > 1c | 5 left c > fail1""",
    "a host that goes down is not the task's fault": """
        0 joined a | 0 joined b | 0 joined c | 0 joined d | 0 submitted 1 > 1a
        1 left a > 1b | 2 left b > 1c | 3 left c > 1d | 4 answered d 1 > done1""",
    "nothing waits behind a suspect": """
        0 joined a | 0 submitted 1 > 1a | 0 submitted 2 > 2a | 1 left a
        2 joined b > 1b | 3 answered b 1 > done1 2b""",
    "with no brewer, tasks wait five minutes": "0 submitted 1 | 0 ticked | 299 ticked | 300 ticked > giveup1",
    "a visit starts the wait anew": """
        0 submitted 1 | 0 ticked | 200 joined a > 1a | 200 ticked | 201 left a | 201 ticked | 400 ticked""",
}
WORDS = {Send: "{0}{1}", Deliver: "done{0}", Fail: "fail{0}", GiveUp: "giveup{0}"}


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    dispatcher = Dispatcher()
    for line in STORIES[name].strip().replace("\n", "|").split("|"):
        happened, _, expected = line.partition(">")
        now, event, *words = happened.split()
        arguments = [int(word) if word.isdigit() else word for word in words] + ["died"] * (event == "left")
        instructions = getattr(dispatcher, event)(*arguments, float(now))
        assert [WORDS[type(each)].format(*each) for each in instructions] == expected.split(), line


def test_a_brewer_holds_more_tasks_only_if_they_ask_for_that():
    dispatcher = Dispatcher()
    dispatcher.joined("A", 0)
    sent = [dispatcher.submitted(task, 0, depth) for task, depth in enumerate([4, 4, 4, 2, 4])]
    assert sent == [[Send(0, "A")], [Send(1, "A")], [Send(2, "A")], [], []]
    assert dispatcher.answered("A", 0, 1) == [Deliver(0)]
    assert dispatcher.answered("A", 1, 1) == [Deliver(1), Send(3, "A"), Send(4, "A")]


def test_a_brewer_is_stuck_only_on_an_old_task_that_nobody_wants():
    dispatcher = Dispatcher()
    dispatcher.joined("A", 0)
    dispatcher.submitted(1, 0)
    assert dispatcher.stuck(20) == []
    dispatcher.cancelled(1)
    assert (dispatcher.stuck(1), dispatcher.stuck(20)) == ([], ["A"])
    dispatcher.answered("A", 1, 21)
    assert dispatcher.stuck(40) == []
