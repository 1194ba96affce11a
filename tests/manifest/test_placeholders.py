"""Which double braces are placeholders, which are mistakes, and which are text."""

import pytest

from brewery.errors import JobError, Place
from brewery.manifest.document import node_of
from brewery.manifest.options import LoadOptions
from brewery.manifest.problems import Problems
from brewery.manifest.scope import Scope
from brewery.workflow.loader import load_workflow

PLACE = Place("job.yaml", 7)


@pytest.fixture
def fill(tmp_path):
    def run(text, key="command", **options):
        problems = Problems()
        scope = Scope(tmp_path, LoadOptions(params={"day": "{{ ds }}"}, **options), problems)
        filled = scope.substitute(node_of({key: text}, PLACE), problems)
        problems.raise_any()
        return filled.plain()[key]

    return run


@pytest.mark.parametrize("provisional", [False, True])
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("day == '{{ ds }}'", "{{ param:ds }}"),
        ("{{ds}}", "{{ param:ds }}"),
        ("{{- ds -}}", "{{ param:ds }}"),
        ("{{ ds | replace('-', '.') }}", "{{ param:ds }}"),
        ("{{ macros.ds_add(ds, 1) }}", "{{ param:macros.ds_add }}"),
        ("{{ params.day }}", "{{ param:day }}"),
        ("{{ params['day'] }}", "{{ param:day }}"),
        ("{{ parm:day }}", "{{ param:day }}"),
        ("{{ param day }}", "{{ param:day }}"),
        ("{{ env.HOME }}", "{{ env:HOME }}"),
        ("${{ secrets.KEY }}", "${SECRET:KEY}"),
        ("{{ steps.load.rows_read }}", "{{ step:load.rows_read }}"),
        ('{"day": {{ día }}}', "{{ param:día }}"),
        ("docker ps --format '{{.Names}}' > {{ ds }}.txt", "{{ param:ds }}"),
        ("{{ param:day }} to {{ end }}", "{{ param:end }}"),
        ("print(f'{1}', '{{ ds }}')", "{{ param:ds }}"),
        ("print(f'{{ parm:day }}')", "{{ param:day }}"),
    ],
)
def test_a_mistaken_placeholder_is_refused(fill, text, meant, provisional):
    with pytest.raises(JobError) as raised:
        fill(text, "script", provisional=provisional)
    assert "job.yaml, line 7: unknown placeholder" in str(raised.value)
    assert f"Did you mean {meant}?" in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "docker ps --format '{{.Names}} {{ .ID }} {{json .}}'",
        "docker inspect -f '{{range $k, $v := .Ports}}{{index $v 0}}{{println}}{{else}}-{{end}}'",
        '{"a": {"b": {}}}',
        r"\{\{name\}\} x{{2}} {{(\w+)}}",
        "SELECT '{{1,2},{3,4}}', '{{a,b},{c,d}}', '{{a, b}}', '{{a},{b}}'",
        "# Don't.\nprint(f'{{name}} {{{x}}}', rf\"{{ a }}\", '{{b}}{}'.format(1))",
        'page = f"""\np {{ color: red }}\n"""',
    ],
)
def test_the_braces_of_other_languages_stay(fill, text):
    assert fill(text, "script") == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ '{{' }} ds }}", "{{ ds }}"),
        ('{{"{{"}} ds {{ "}}" }}', "{{ ds }}"),
        ("{{ '{{ param:day }}' }} is {{ param:day }}", "{{ param:day }} is {{ ds }}"),
        ("{{ '${env:PATH}' }}", "${env:PATH}"),
        ("{{ param:day }}", "{{ ds }}"),
    ],
)
def test_quoted_and_pasted_braces_are_text(fill, text, expected):
    assert fill(text) == expected


def test_a_password_is_not_shown(fill):
    with pytest.raises(JobError, match="unknown placeholder") as raised:
        fill("a{{hush}}", "password")
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("trigger", "step"),
    [
        ("{type: manual}", "params: {message: '{{ ds }}'}"),
        ("{type: manual}", "params: {message: '{{ ds }}'}, when: '1 == 2'"),
        ("{type: manual}", "when: '{{ ds }} == 2'"),
        ("{type: manual}", "for_each: {items: ['{{ ds }}']}"),
        ("{type: webhook, secret: '{{ ds }}'}", "params: {}"),
    ],
)
def test_a_workflow_is_refused_before_it_runs(tmp_path, trigger, step):
    file = tmp_path / "workflow.yaml"
    steps = f"[{{name: a, type: action, action: log, {step}}}]"
    file.write_text(f"workflow:\n  name: w\n  trigger: {trigger}\n  steps: {steps}\n")
    with pytest.raises(JobError, match=r"line [34]: .*unknown placeholder"):
        load_workflow(file)


@pytest.mark.parametrize("text", ["{{ ds }}", "{{ param:day }}", "${ENV:HOME}"])
@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("parameters.yaml", "parameters:\n  p: '%s'"),
        ("parameters.yaml", "parameters:\n  p: {type: string, default: 'in/%s.csv'}"),
        ("parameters.yaml", "parameters:\n  p: {default: [{a: '%s'}]}"),
        ("parameters.yaml", "parameters:\n  p: {default: {'%s': 1}}"),
        ("environments/prod.yaml", "parameters:\n  p: '%s'"),
        ("transformations.yaml", "steps:\n- probe: {mapping: {'%s': a}}"),
    ],
)
def test_a_placeholder_that_would_stay_text_is_refused(load, file, content, text):
    with pytest.raises(JobError, match=f"{file}, line 2: .*placeholder") as raised:
        load({"environments/prod.yaml": "", file: content % text}, env="prod")
    assert "Placeholders do not work in" in str(raised.value)


def test_quoted_braces_are_text_in_keys_and_defaults(load):
    quoted = """ "{{ '{{ ds }}' }}" """
    steps = "steps: [probe: {mapping: {" + quoted + ": '{{ param:p }}'}}]"
    files = {"parameters.yaml": f"parameters: {{p: {quoted}, replaced: '{{{{ ds }}}}'}}", "transformations.yaml": steps}
    assert load(files, params={"replaced": 1}).steps[0].step.mapping == {"{{ ds }}": "{{ ds }}"}


def test_the_default_of_a_secret_parameter_is_not_shown(load):
    with pytest.raises(JobError, match="unknown placeholder") as raised:
        load({"parameters.yaml": "parameters: {db_password: 'a{{hush}}'}"})
    assert "hush" not in str(raised.value)


WITH_DEFAULTS = {
    "parameters.yaml": "parameters: {table: test.csv, day: 1, min_price: 0}",
    "destinations.yaml": "destinations:\n  out: {type: fake, load: {table: '{{ param:table }}'}}",
}


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("parameters: {tabel: prod.csv}", "table"),
        ("TABLE: prod.csv", "table"),
        ("dya: 2", "day"),
        ("minprice: 2", "min_price"),
        ("paramters: {table: prod.csv}", "parameters"),
    ],
)
def test_a_misspelt_key_of_an_environment_is_refused(load, text, meant):
    with pytest.raises(JobError, match=r"prod\.yaml, line 1: nothing uses a parameter named") as raised:
        load({**WITH_DEFAULTS, "../environments/prod.yaml": text}, env="prod")
    assert f"Did you mean {meant!r}?" in str(raised.value)


@pytest.mark.parametrize(
    ("text", "files", "table"),
    [
        ("region: EU\nmax_price: 9", {}, "test.csv"),
        ("table: prod.csv\ntables: 2", {}, "prod.csv"),
        ("tables: 2", {"../other/pipeline.yaml": "steps: [limit: {n: '{{ param:tables }}'}]"}, "test.csv"),
        ("tables: 2", {"../scripts/count.sh": "echo $tables"}, "test.csv"),
    ],
)
def test_an_environment_may_have_keys_for_other_jobs(load, text, files, table):
    job = load({**WITH_DEFAULTS, **files, "../environments/prod.yaml": text}, env="prod")
    assert job.destination.load.table == table
