"""What `brewery schema` tells an editor about workflows."""

import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from brewery.cli.schema import schema
from brewery.errors import JobErrors


def printed(manifest):
    described = json.loads(CliRunner().invoke(schema, [manifest]).stdout)
    Draft202012Validator.check_schema(described)
    return Draft202012Validator(described)


@pytest.fixture(scope="module")
def validator():
    return printed("workflow")


@pytest.mark.parametrize("example", ["orders", "possums"])
def test_the_examples_fit(validator, example):
    validator.validate(yaml.safe_load((Path(__file__).parents[2] / "examples" / example / "workflow.yaml").read_text()))


@pytest.mark.parametrize(
    ("steps", "is_valid"),
    [
        ("{a: {job: copy, params: {}, retry: {max: 2, delay: 30s}}, b: {log: null, depends_on: a, when: true}}", True),
        ("{a: {delay: {duration: 5m}}, b: {delay: {seconds: 1.5}}}", True),
        ("{a: {bash: {command: x, timeout: 1h}, for_each: {glob: '*.csv', as: file}}}", True),
        ("{a: {for_each: {items: '{{ param:list }}'}, steps: {b: {job: copy}}}}", True),
        ("{a: {email: {to: [a@b.c], smtp_port: '{{ param:port }}'}}}", True),
        ("{a: {sql_check: {type: sqlite, connection: {path: x}, table: t, rules: {unique: id}}}}", True),
        ("{a: {bsah: x}}", False),
        ("{a: {bash: null}}", False),
        ("{a: {bash: {command: x, timout: 5}}}", False),
        ("{a: {type: job}}", False),
        ("{a: {job: copy, params: {x: 1}}}", False),
        ("{a: {log: {}, on_failure: ignore}}", False),
        ("{a: {log: {}, for_each: {glob: '*', named: file}}}", False),
        ("{a: {for_each: {items: [1]}, steps: {b: {log: {mesage: x}}}}}", False),
    ],
)
def test_the_schema_agrees_with_the_loader(flow, validator, steps, is_valid):
    flow.add_job()
    flow.write(steps, version=1.0, trigger={"type": "schedule", "cron": "0 2 * * *"})
    assert validator.is_valid(yaml.safe_load(flow.read("workflow.yaml"))) == is_valid
    if is_valid:
        flow.load(list=[1], port=25)
    else:
        with pytest.raises(JobErrors):
            flow.load()


def test_thread():
    fits = printed("thread").is_valid
    assert fits({"thread": [{"workflows": ["a", {"name": "b", "timeout": "1h"}], "delay_after": 10}]})
    assert not fits({"thread": [{"workflows": [{"name": "b", "timout": "1h"}]}]})
