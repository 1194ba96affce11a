"""The API and the `call` step as users meet them: in whole programs, packages and the manual."""

import doctest
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

import brewery
from brewery import Brewery, Fill, JobError, Pot, Pour, Steep
from brewery.coordinator.run.job import check_job

ROOT = Path(__file__).parents[2]
POT = "from brewery import *\npot = Pot().add_source(Fill.csv('in.csv'))\n"


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_program_writes_the_same_bytes_as_the_orders_job():
    shutil.copytree(ROOT / "examples/orders", "orders", ignore=shutil.ignore_patterns("data"))
    python("orders/generate.py", 30_000)
    python("-m", "brewery", "run", "orders")
    python(ROOT / "examples/python/clean_orders.py", "orders/data/orders.csv", "clean.csv")
    assert Path("clean.csv").read_bytes() == Path("orders/data/orders_clean.csv").read_bytes()


def test_only_what_is_needed_is_imported():
    Path("in.csv").write_text("a\n1\n")
    loaded = "print(*sorted({'brewery.errors', 'numpy', 'polars', 'pydantic', 'rich'} & set(sys.modules)))\n"
    brew = "pot.add_ingredient(Steep(lambda batch: batch)).add_ingredient(Pour.csv('out.csv')).brew()\n"
    lines = python("-c", f"import sys, brewery\n{loaded}{POT}{loaded}{brew}{loaded}").splitlines()
    assert lines == ["", "brewery.errors", "brewery.errors pydantic"]


def test_the_caller_is_left_alone_and_no_brewer_outlives_it():
    Path("in.csv").write_text("a\n1\n")
    program = """
        import functools, gc, logging, os, signal, sys, polars, psutil
        def state():
            handlers = list(map(signal.getsignal, signal.valid_signals()))
            return dict(os.environ), handlers, logging.root.handlers[:], sys.path[:], os.getcwd(), gc.get_threshold()
        factor = polars.DataFrame({"a": range(100_000)}).sort("a")["a"][3]
        count = functools.cache(lambda n: n and 1 + count(n - 1))
        before, never_closed = state(), Brewery(2)
        pot.add_ingredient(Steep.each(lambda row: {"a": print("noise") or row.a * count(factor)}))
        pot.add_ingredient(Pour.csv("out.csv")).brew(never_closed)
        assert state() == before
        print(*[child.pid for child in psutil.Process().children(recursive=True)])
    """
    children = list(map(int, python("-", input=POT + dedent(program)).split()))
    assert Path("out.csv").read_text() == "a\n111\n"
    assert len(children) == 3 and not any(map(psutil.pid_exists, children))


def test_a_dropped_brewery_ends_its_brewers_and_a_closed_one_says_so(brew):
    before = set(psutil.Process().children())
    Brewery(1)
    with Brewery(1) as closed:
        pass
    assert set(psutil.Process().children()) <= before
    with pytest.raises(JobError, match="closed"):
        brew("a\n1\n", on=closed)


@pytest.mark.parametrize("lock", ["True", "threading.Lock()"], ids=["by value", "by name"])
def test_warm_brewers_follow_the_callers_path_folder_and_modules(brew, tmp_path, monkeypatch, lock):
    monkeypatch.syspath_prepend(tmp_path)
    for word in ("one", "three"):
        Path("suffix.txt").write_text(word)
        Path("late_helper.py").write_text(f"WORD = {word!r}")
        Path("late_module.py").write_text(
            f"import pathlib, threading\nLOCK = {lock}\ndef label(row):\n    import late_helper\n"
            f"    return LOCK and dict(a={word!r}, b=late_helper.WORD, c=pathlib.Path('suffix.txt').read_text())"
        )
        importlib.invalidate_caches()
        function = importlib.import_module("late_module").label
        try:
            assert brew("a\n1\n", Steep.each(function)).split()[1] == ",".join([word] * 3)
        finally:
            del sys.modules["late_module"]


def test_the_call_example_and_a_module_of_the_same_name_beside_another_job(warm):
    for name, factor in (("first", "131.25"), ("second", "0")):
        folder = Path(
            shutil.copytree(ROOT / "examples/call", name, ignore=shutil.ignore_patterns("out", "__pycache__"))
        )
        (folder / "labels.py").write_text((folder / "labels.py").read_text().replace("131.25", factor))
        Pot.from_job(folder).brew(warm)
    assert Path("first/out/labels.csv").read_text() == "beer,abv\nOwl,7.5\nFox,4.5\n"
    assert Path("second/out/labels.csv").read_text() == "beer,abv\nOwl,0.0\nFox,0.0\n"


def test_declared_columns_are_known_without_inference(cluster):
    assert list(check_job(Pot.from_job(ROOT / "examples/call").to_job(), cluster, probe=False)) == ["beer", "abv"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("rules.py:f", "write it as module:name"),
        ("rule:f", "there is no module 'rule'"),
        ("rules:g", "module 'rules' has no 'g'"),
        ("rules:f", "cannot be called"),
        ("broken:f", "importing 'broken' failed.*broken.py.*No module named 'not_there'"),
        ("os:f", "another module named 'os' is in use"),
    ],
)
def test_a_function_that_cannot_be_found(job, function, message):
    for name, text in (("rules", "f = 1"), ("broken", "import not_there"), ("os", "")):
        (job.path / f"{name}.py").write_text(text)
    with pytest.raises(JobError, match=f"(?s)transformations.yaml, line .*{message}"):
        job.write("a\n1\n", [{"call": {"function": function}}]).run()


def test_the_example_plugin_once_installed(job, tmp_path):
    shutil.copytree(ROOT / "examples/plugin", "plugin")
    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site", "./plugin")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    expected = "".join(f"n='***{n % 10}'\n" for n in range(1, 13))

    source, destination = {"type": "counter", "extract": {"rows": 12}}, {"type": "pairs"}
    job.write(None, "[redact: {column: n, keep: 1}]", source=source, destination=destination)
    assert job.command("run", "--chunk-size", 40, env=environment).returncode == 0
    assert job.output.read_text() == expected

    pot = "Pot().add_source(Fill('counter', rows=12)).add_ingredient(Steep('redact', column='n', keep=1))"
    python("-c", f"from brewery import *\n{pot}.add_ingredient(Pour('pairs', table='n.txt')).brew()", env=environment)
    assert Path("n.txt").read_text() == expected


@pytest.mark.parametrize("name", ["Brewery", "Fill", "Pot", "Pour", "Skim", "Steep", "Transfuse", "describe"])
def test_docstring_examples(name):
    scope = {"Path": Path, **{public: getattr(brewery, public) for public in brewery.__all__}}
    (example,) = [test for test in doctest.DocTestFinder().find(getattr(brewery, name), globs=scope) if test.examples]
    assert doctest.DocTestRunner().run(example).failed == 0


def test_a_relative_path_starts_where_the_brew_does(warm, monkeypatch):
    pot = Pot().add_source(Fill.rows([{"a": 1}])).add_ingredient(Pour.csv(Path("out.csv")))
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    pot.brew(warm)
    assert Path("out.csv").read_text() == "a\n1\n"
