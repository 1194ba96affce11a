import pytest

from brewery.errors import JobErrors

MISTAKES = [
    ("{a: {log: {}, depends_on: [b]}, b: {log: {}, depends_on: [a]}}", "cycle: a → b → a"),
    ("{a: {log: {}, depends_on: [a]}}", "cycle: a → a"),
    ("{load: {log: {}}, b: {log: {}, depends_on: [laod]}}", "Did you mean 'load'"),
    ("{a: {bsah: x}}", "Did you mean 'bash'"),
    ("{a: {bash: {comand: x}}}", "Did you mean 'command'"),
    ("{a: {bash: {}}}", "bash needs the key 'command'"),
    ("{a: {type: job}}", "needs the key 'job'"),
    ("{a: {job: nowhere}}", "there is no job folder"),
    ("{a: {job: broken}}", "unknown step 'flter'"),
    ("{a: {job: copy, params: {x: 1}}}", "takes no 'params'"),
    ("{a: {job: needy}}", "parameter 'file' has no value"),
    ("{a: {log: {}, on_failure: ignore}}", "'fail', 'skip' or 'continue'"),
    ("{a: {log: {}, retry: {delay: soon}}}", "500ms"),
    ("{a: {log: {}, when: stage == 'x'}}", "unknown word 'stage'"),
    ("{a: {log: {}, when: '1 +'}}", "cannot read the condition"),
    ("{a: {log: {}, when: \"__import__('os')\"}}", "cannot read the condition"),
    ("{a: {python: {script: 'if'}}}", "line 1 of the script"),
    ("{a: {log: {message: '${SECRET:absent}'}}}", "secret 'absent' is not set"),
    ("{a: {bash: x}, b: {log: {message: '{{ step:a.output }}'}}}", "does not wait for a step named 'a'"),
    ("{a: {job: copy}, b: {log: {message: '{{ step:a.rows_writen }}'}, depends_on: a}}", "mean 'rows_written'"),
    ("{a: {set_param: {name: file, value: x}}, b: {job: needy}}", "parameter 'file' has no value"),
    ("{a: {set_param: {name: x, value: 1}}, b: {log: {}, when: '{{ param:x }}'}}", "Add 'a' to depends_on"),
    ("{a: {log: {}, for_each: {glob: '*', items: [1]}}}", "either `glob` or `items`"),
    ("{a: {log: {}, for_each: {items: [1]}, when: '{{ param:item }}'}}", "settled before for_each"),
    ("{a: {steps: {b: {log: {}}}}}", "needs the key 'for_each'"),
    ("{a: {for_each: {items: [1]}, steps: {b: {job: nowhere}}}}", "there is no job folder"),
    ("{a: {email: {to: a@b.c, username: u, password: p4ss}}}", "only over TLS"),
    ("{a: {email: {to: 'a@b.c, d@e.f'}}}", "not one email address"),
    ("{a: {email: {to: '=?utf-8?q?a=0ABcc:?= <a@b.c>'}}}", "not one email address"),
    ("{a: {webhook: {url: 'file:///tmp/x'}}}", "must start with http"),
    ("{a: {sql: {type: sqlite, connection: {pth: x}, statement: x}}}", "Did you mean 'path'"),
    ("{a: {sql_check: {type: sqlite, connection: {path: x}, table: t, rules: {mn: {a: 0}}}}}", "Did you mean 'min'"),
    ("{a: {type: project}}", "needs the key 'project'"),
]


@pytest.fixture(autouse=True)
def jobs(flow):
    flow.add_job()
    flow.add_job("broken", steps=[{"flter": {}}])
    flow.add_job("needy", source="{{ param:file }}")


@pytest.mark.parametrize(("steps", "message"), MISTAKES)
def test_a_mistake_is_named_and_placed(flow, steps, message):
    with pytest.raises(JobErrors) as raised:
        flow.write(steps).load()
    assert message in str(raised.value)
    assert all(error.place.file and error.place.line for error in raised.value.errors)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trigger": {"type": "schedule"}}, "needs the key 'cron'"),
        ({"trigger": {"cron": "0 * * * *"}}, "only with `type: schedule`"),
        ({"trigger": {"cron": "61 * * * *"}}, "bad minute"),
        ({"trigger": {"cron": "* * * *"}}, "five fields"),
        ({"trigger": {"cron": "0 0 31 2 *"}}, "not a valid cron line"),
        ({"trigger": {"cron": "0 0 * * *", "timezone": "Mars/Olympus"}}, "unknown time zone"),
        ({"descripton": "x"}, "Did you mean 'description'"),
    ],
)
def test_mistakes_in_the_heading(flow, keys, message):
    with pytest.raises(JobErrors, match=message):
        flow.write("{a: {log: {}}}", **keys).load()


@pytest.mark.parametrize(
    "text",
    [
        *("", "[]", "workflow:", "workflow: []", "steps: []", "workflow: {name: a, steps: [1, [], {}]}"),
        "workflow: {name: a, trigger: 1, steps: x}",
        "workflow: {name: a, steps: [{name: b, type: job, job: [1], for_each: 1, when: {a: 1}}]}",
        "workflow: {name: a, steps: [{name: b, type: action, action: log, params: [1]}]}",
        "workflow: {name: a, steps: [&s {name: b, type: action, action: log}, *s]}",
    ],
)
def test_a_file_of_the_wrong_shape(flow, text):
    flow.put("workflow.yaml", text)
    with pytest.raises(JobErrors):
        flow.load()


@pytest.mark.parametrize(
    "steps",
    [
        "{a: {job: needy, for_each: {glob: '*.csv', as: file}}}",
        "{a: {set_param: {name: file, value: x}}, b: {job: needy, depends_on: a}}",
        "{a: {job: needy, when: 'false'}, b: {log: {message: '${SECRET:absent}'}, depends_on: a}}",
        "{a: {job: nowhere, enabled: false}, b: {log: {}, undo: none}}",
        "{a: {bash: x}, b: {set_param: {name: n, type: int, value: '{{ step:a.output }}'}, depends_on: a}}",
    ],
)
def test_what_only_a_run_can_know_is_no_mistake(flow, steps):
    trigger = {"type": "webhook", "secret": "${SECRET:absent}"}
    assert flow.write(steps, trigger=trigger, rollback=False).load().trigger.secret is None
