import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from brewery.cli.schema import schema
from brewery.cli.validate import validate
from brewery.declarations.secrets import mask
from brewery.declarations.template import Pasted
from brewery.errors import JobErrors
from brewery.manifest.options import Untyped

T = "transformations.yaml"
ONE_STEP = "steps:\n- probe: {}\n"
PIPELINE = "pipeline: {from: main, to: out}\n"
BLOCK = "version: '1.0'\ndestinations: {out: {type: fake, load: {table: o}}}\n---\nversion: '1.0'\n" + PIPELINE
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


def step(body):
    return {T: f"steps:\n- probe:\n    {body}\n"}


def source(keys):
    return {"sources.yaml": f"sources:\n  main: {{type: fake, table: a, {keys}}}\n"}


@pytest.mark.parametrize(
    ("files", "steps"),
    [
        ({}, 0),
        ({T: "# nothing\n"}, 0),
        ({T: "steps:\n"}, 0),
        ({T: "transformations:\n"}, 0),
        ({T: "engine: duckdb\nsteps:\n- probe:\n"}, 1),
        ({"transformations.yml": "transformations: {steps: [probe: {}]}"}, 1),
        ({T: ONE_STEP.encode("utf-16")}, 1),
        ({T: ONE_STEP.encode("utf-8-sig")}, 1),
        ({T: "steps:\n- probe: &a {flag: yes}\n- probe: {<<: *a, flag: no}"}, 2),
        ({"destinations.yaml": BLOCK, "pipeline.yaml": None}, 0),
        ({"destinations.yaml": None, "pipeline.yaml": BLOCK}, 0),
        ({T: ONE_STEP, "pipeline.yaml": "pipeline: {from: main, to: out, transformations: t1}"}, 1),
        ({"sources.yaml": "sources: {main: {type: fake, table: a}, b: {type: fake, table: '${ENV:UNSET_}'}}"}, 0),
    ],
)
def test_layouts(load, files, steps):
    job = load(files)
    assert (job.source.type, len(job.steps)) == ("fake", steps)


@pytest.mark.parametrize("name", ["no", "on", "007", "010", "1.10", "2024-01-01", "12:30", "true", "null", "1_0"])
def test_bare_names_keep_their_spelling(load, name):
    probe = load(step(f"columns: [{name}]\n    mapping:\n      {name}: {name}")).steps[0].step
    assert (probe.columns, probe.mapping) == ([name], {name: name})


@pytest.mark.parametrize(("text", "value"), [("0", 0), ("1.10", 1.1), ("no", "no"), ("010", "010"), ("True", True)])
def test_values_of_any_type(load, text, value):
    found = load(step(f"value: {text}")).steps[0].step.value
    assert (found, str(found)) == (value, text)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (step("colums: [a]"), "line 3: unknown key 'colums' in probe\n  Did you mean 'columns'?"),
        (step("flag: maybe"), "line 3: probe.flag must be true or false, not 'maybe'"),
        (step("mapping: {}"), "probe.mapping must not be empty"),
        (step("flag: no\n    flag: yes"), "line 4: duplicate key 'flag'"),
        (step("right: othr"), "no source has the id 'othr'\n  Did you mean 'other'?"),
        (step("right: {type: sqlserver}"), "does not support Hydra's source type 'sqlserver'"),
        (step("value: {{ param:a }}"), "Quote a placeholder"),
        (step("value: '${ENV:A:-b}'"), "malformed"),
        (step("flag: '{{ param:a }}'"), "line 3: parameter 'a' has no value"),
        (step("value: [a"), "not valid YAML"),
        (step("value: " + "[" * 60 + "]" * 60), "nested more than 50"),
        (step("value: " + "[" * 100_000), "nest"),  # Some builds of libyaml refuse this first, in their own words.
        ({T: BOMB}, "aliases expanded"),
        ({T: "#" * 2**21}, "1 MiB"),
        ({T: b"steps:\n- \xe9 x"}, "line 2: not readable as text"),
        ({T: "steps: [prob: {}]"}, "Did you mean 'probe'?"),
        ({T: "steps:\n- probe:\n  flag: yes"}, "must have one key"),
        ({T: "", "transformations.yml": ONE_STEP}, "exists too"),
        ({"transformation.yaml": ONE_STEP}, "would not run"),
        ({"pipeline.yaml": "pipeline: {from: main, to: out, transformations: [probe: {}]}"}, "would not run"),
        ({"pipeline.yaml": "pipeline: {form: main, to: out}"}, "Did you mean 'from'?"),
        ({"pipeline.yaml": "pipeline: {from: main, to: out, rejects: {table: r, max: x}}"}, "rejects.max must be"),
        ({"pipeline.yaml": None}, "pipeline.yaml: no such file"),
        ({"parameters.yaml": "parameters: {n: {required: true}}"}, "'n' is required"),
        ({"parameters.yaml": "parameters: {n: {type: int, default: 1.5}}"}, "must be of type int"),
        ({".env": "HYDRA_ENV=prd", "environments/prod.yaml": ""}, "Did you mean 'prod'?"),
        ({".env": "A=1\n\nB='x"}, ".env, line 3"),
        ({**step("value: ${SECRET:k_}"), ".hydra/secrets.yaml": "provider: sops"}, "'sops'"),
        ({**source("connection: {port: '${SECRET:k}'}"), ".hydra/secrets": "k=hunter2"}, "not the secret"),
    ],
)
def test_each_fault_gives_one_error(load, files, message):
    with pytest.raises(JobErrors) as raised:
        load(files)
    assert message in str(raised.value)
    assert len(raised.value.errors) == 1


def test_errors_of_all_files_come_together_and_are_capped(load):
    with pytest.raises(JobErrors, match=r"(?s)sources.yaml.*transformations.yaml.*and 6 more"):
        load({**source("x: 1"), T: "steps:\n" + "- probe: {x: 1}\n" * 30})


@pytest.mark.parametrize(
    ("text", "value", "parts"),
    [
        ("{{ param:p }}", 5, (Pasted(5, "5"),)),
        ("{{ param:p }}", ["a"], (Pasted(["a"], '["a"]'),)),
        ("a > {{ param:p }}", Untyped("1.50"), ("a > ", Pasted(1.5, "1.50"))),
        ("a{{param:p}}", "${ENV:HOME}", ("a", Pasted("${ENV:HOME}", "${ENV:HOME}"))),
        ("a{{ env:UNSET_ }}", 0, ("a", Pasted(None, ""))),
    ],
)
def test_pasted_values_never_become_code(load, text, value, parts):
    assert load(step(f"expr: '{text}'"), params={"p": value}).steps[0].step.expr.parts == parts


def test_priorities(load, monkeypatch):
    for name in ("A_", "B_", "C_"):
        monkeypatch.setenv(name, "shell")
    files = {
        "../.hydra/secrets": "db.pw=s3cret",
        "../.env": "A_=parent\nB_=parent",
        ".env": "export A_='job'",
        "../parameters.yaml": "parameters: {a: 0, b: 0, c: 0, d: {type: float, default: 6}}",
        "parameters.yaml": "parameters: {a: 1}",
        "../environments/prod.yaml": "b: 2\nc: 2",
        **step("value: ['${ENV:A_} ${ENV:B_} ${ENV:C_} ${SECRET:db.pw}', '{{ param:a }}']"),
    }
    job = load(files, env="prod", params={"c": 3})
    assert job.params == {"a": 1, "b": 2, "c": 3, "d": 6.0}
    assert job.steps[0].step.value == ["job parent shell s3cret", 1]
    assert (job.secrets, job.folders.project) == ({"s3cret"}, Path.cwd().parent)


def test_a_named_file_of_variables_beats_the_usual_ones(load):
    files = {".env": "A_=job\nB_=job", "more.env": "A_=named", **step("value: ${ENV:A_} ${ENV:B_}")}
    assert load(files, env_file=Path("more.env")).steps[0].step.value == "named job"


@pytest.mark.parametrize("right", ["other", "{type: Fake, table: b}"])
def test_right_becomes_a_source(load, right):
    placed = load(step(f"right: {right}")).steps[0]
    assert (placed.step.right.table, placed.place.file, placed.place.line) == ("b", T, 2)


def test_mask():
    assert mask("ab abc p%40ss", ["ab", "abc", "p@ss", ""]) == "*** *** ***"


def test_validate_command(write):
    write({"t.yaml": step("expr: 'a * ({{ param:n }}'")[T]})
    result = CliRunner().invoke(validate, ["-t", "t.yaml", "-P", "n=1"])
    assert all(phrase in result.stderr for phrase in ("DSL valid", "1 step(s) valid", "Operations: probe"))
    result = CliRunner().invoke(validate, ["-t", "t.yaml", "-P", "n=1", "--strict"])
    assert str(result.exception).startswith("t.yaml, line 3")


def test_schema_command(write):
    printed = json.loads(CliRunner().invoke(schema, ["transformations"]).stdout)
    assert printed["properties"]["steps"]["items"]["properties"] == {"probe": {"$ref": "#/$defs/Probe"}}
    assert {"type": "string"} in printed["$defs"]["Source"]["anyOf"]
