"""`preview`, `schema`, `explain` and `describe`, as text and in a notebook."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
from jupyter_client.manager import KernelManager

import brewery
from brewery import DataError, Fill, JobError, Pot, Pour, Skim, Steep, describe

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def pot():
    Path("in.csv").write_text(f"<b>beer</b>,kegs\n{MARKUP},3\nOwl\x1b[2J,12\n")
    return Pot().add_source(Fill.csv("in.csv")).add_ingredient(Steep.cast(mapping={"kegs": int}, name="count"))


def test_looking_writes_nothing(pot, warm):
    seen = []
    pot.add_ingredient(Pour(seen.append)).add_ingredient(Pour.side(Steep.sort(by="kegs"), Pour.csv("side.csv")))
    pot.add_ingredient(Pour.csv("few.csv", where="kegs < 5", keep=False)).add_ingredient(Pour.csv("out.csv"))
    preview = pot.preview(brewery=warm)
    assert [each.label for each in preview] == ["source", "count", "2 (pour)", "3 (side)", "4 (pour)"]
    assert preview[-1].rows == [["Owl\x1b[2J", "12"]]
    assert pot.schema(warm) == {"<b>beer</b>": "str", "kegs": "int"}
    assert all(name in str(pot.explain(warm)) for name in ("side.csv", "few.csv", "out.csv"))
    assert describe(pot, warm).rows == 1
    assert not seen and os.listdir() == ["in.csv"]


def test_the_source_of_a_preview_has_its_tea_and_the_sources_that_follow(warm):
    pot = (
        Pot()
        .add_source(Fill.rows([("1",)], tea=NamedTuple("Keg", [("kegs", int)])))
        .add_source(Fill.rows([{"kegs": 20}]))
    )
    shown = str(pot.add_ingredient(Skim.where("kegs > 5")).preview(brewery=warm))
    assert shown == "source\nkegs\n int\n   1\n  20\n\nafter step 1 (skim)\nkegs\n int\n   1"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (Steep.each(lambda row: {"n": float(row.n)}), "n       float"),
        (Steep.cast(auto=True), "n       float"),
        (Steep.pivot(index="n", column="k", values="k", aggfunc="count"), "n       str\na       int"),
    ],
)
def test_a_schema_that_depends_on_the_rows(warm, step, expected):
    Path("in.csv").write_text("n,k\n" + "1,a\n" * 50_000 + "2.5,a\n")
    assert str(Pot().add_source(Fill.csv("in.csv")).add_ingredient(step).schema(warm)).startswith(
        f"column  type\n{expected}"
    )


def test_a_schema_opens_its_source_once(warm):
    pot = Pot().add_source(Fill.rows(iter([{"n": 1}]))).add_ingredient(Steep(lambda batch: batch))
    assert pot.schema(warm) == {"n": "int"}


def test_a_failing_preview_shows_the_rows_before_it(pot, warm):
    with pytest.raises(DataError, match="step 2") as raised:
        pot.add_ingredient(Steep.cast(mapping={"<b>beer</b>": int})).preview(brewery=warm)
    assert "after step count" in raised.value.__notes__[0] and MARKUP in raised.value.__notes__[0]


@pytest.mark.parametrize(
    "source", ["in.csv", Path("in.csv"), Fill.csv("in.csv"), {"beer": ["a", "b"], "kegs": [3, 12]}]
)
def test_what_can_be_described(pot, warm, source):
    kegs = describe(source, warm).columns[1]
    assert (kegs.name, kegs.type, kegs.min, kegs.max) == ("kegs", "int", 3, 12)


@pytest.mark.parametrize(
    ("look", "message"),
    [(lambda pot: pot.preview(0), "rows must be"), (lambda pot: pot.schema("two"), "expected a Brewery")],
)
def test_mistakes(pot, look, message):
    with pytest.raises(JobError, match=f"test_displays.py, line .*{message}"):
        look(pot)


def test_in_a_jupyter_kernel(pot, tmp_path):
    manager = KernelManager(transport="ipc", ip="kernel", connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(env={**os.environ, "IPYTHONDIR": str(tmp_path)})
    client = manager.client()

    def cell(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=300)
        return next((each["content"] for each in messages if each["msg_type"] in ("execute_result", "error")), None)

    try:
        client.start_channels()
        client.wait_for_ready(300)
        assert not cell("from brewery import *\nwarm = Brewery(1)\npot = Pot().add_source(Fill.csv('in.csv'))")
        for code in ("pot.preview(brewery=warm)", "pot.schema(warm)", "pot.explain(warm)", "describe('in.csv', warm)"):
            shown = cell(code)["data"]
            assert "<b>beer</b>" in shown["text/plain"] and "\x1b" not in shown["text/plain"]
            assert "&lt;b&gt;beer" in shown["text/html"] and "<script" not in shown["text/html"]
        failure = cell("pot.add_ingredient(Steep.each(lambda row: 1 / 0)).preview(brewery=warm)")
        text = "\n".join(failure["traceback"])
        assert failure["ename"] == "DataError" and MARKUP in text and os.path.dirname(brewery.__file__) not in text
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def test_a_preview_of_an_empty_inbox_says_why_it_has_no_rows(warm):
    Path("inbox").mkdir()
    pot = (
        Pot()
        .add_source(Fill.csv("inbox/*.csv", incremental="files"))
        .add_ingredient(Pour.csv("out.csv", mode="append"))
    )
    assert "inbox/*.csv: no file shows its columns yet" in str(pot.preview(brewery=warm))
