import zipfile
from datetime import date, datetime, time, timedelta
from functools import reduce
from random import Random
from unittest.mock import Mock

import openpyxl
import polars as pl
import pytest
import xlsxwriter

from brewery.connectors.excel import markup, workbook

STRICT = b"purl.oclc.org/ooxml/officeDocument"
MAIN = b"schemas.openxmlformats.org/spreadsheetml/2006/main"


@pytest.fixture
def sheet(convert, job):
    def make(rows, steps=(), *, others=(), **keys):
        book = openpyxl.Workbook()
        for name, content in [("Sheet", rows), *others]:
            page = book[name] if name in book else book.create_sheet(name)
            for row in content:
                page.append(row)
        book.save(job.path / "in.xlsx")
        return convert("in.xlsx", None, steps, **keys)

    return make


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.0, None, 3], pl.Int64, [1, None, 3]),
        ([1, 2.5], pl.Float64, None),
        ([True, False], pl.Boolean, None),
        ([date(2031, 1, 2)], pl.Date, None),
        ([datetime(2031, 1, 2)], pl.Datetime, None),
        ([date(2031, 1, 2), datetime(2031, 1, 2, 3)], pl.Datetime, [datetime(2031, 1, 2), datetime(2031, 1, 2, 3)]),
        (["007", "a_x000D_\nb"], pl.String, ["007", "a\r\nb"]),
        (["_x005F_x000D_", "ax005F_b"], pl.String, ["_x000D_", "ax005F_b"]),
        ([7.0, "n/a", date(2031, 1, 2), True], pl.String, ["7", "n/a", "2031-01-02", "True"]),
        ([time(1, 2), timedelta(hours=26, seconds=3)], pl.String, ["01:02:00", "26:00:03"]),
    ],
)
def test_a_column_takes_a_type_that_changes_no_value(sheet, values, dtype, expected):
    job = sheet([["k", "v"], *(["x", value] for value in values)], to="out.parquet")
    job.run(chunk_bytes=1)
    column = pl.read_parquet(job.output)["v"]
    assert (column.dtype, column.to_list()) == (dtype, expected or values)


@pytest.mark.parametrize(
    ("rows", "keys", "expected"),
    [
        ([["Report"], [], ["a", " b "], [1, 2], [], [3]], {}, "a,b\n1,2\n3,\n"),
        ([[], [None, "a", None, 2031], [None, 1, None, 2]], {}, "a,2031\n1,2\n"),
        ([["Report"], ["a", "b"], [1, 2]], {"skip_rows": 1}, "a,b\n1,2\n"),
        ([[1, 2]], {"header": False}, "column_1,column_2\n1,2\n"),
        ([["a", "b"], [1, "#N/A"], ["-", 2]], {"null_values": ["#N/A", "-"]}, "a,b\n1,\n,2\n"),
        ([["a", "b"], [-999, 1.5], [7, -999], [0, -9.9]], {"null_values": [-999, -9.9, "00"]}, "a,b\n,1.5\n7,\n0,\n"),
        ([["a", "a"], [1, 2]], {}, "a,a\n1,2\n"),
        ([["a", "b"]], {}, "a,b\n"),
        ([], {"others": [("Data", [["a"], [1]])]}, "a\n1\n"),
        ([["b"]], {"others": [("2031", [["a"], [1]])], "extract": {"sheet": 2031}}, "a\n1\n"),
    ],
)
def test_layouts(sheet, rows, keys, expected):
    assert sheet(rows, **keys).text() == expected


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([["Report"], ["a", "b"]], {}, "row 2: column B has a value, but no name in row 1"),
        ([["Report"], [], ["a"], [1]], {}, "row 1: this row may be a title"),
        ([["a"], [1], ["#DIV/0!"]], {}, "row 3, column 'a': cell A3 holds the error #DIV/0!"),
        ([["a"], [1], ["=A2"]], {}, "the formula in cell A3 was never calculated"),
        ([["a"]], {"others": [("Data", [["b"]])]}, "Set `extract.sheet` to one of 'Sheet', 'Data'"),
        ([["a"]], {"extract": {"sheet": "Shet"}}, "Did you mean 'Sheet'?"),
        ([], {}, "the sheet is empty"),
    ],
)
def test_refusals(sheet, rows, keys, message):
    assert message in sheet(rows, **keys).error(chunk_bytes=1)


def test_error_cells_can_be_set_aside(sheet):
    job = sheet([["a", "b"], ["x,y", "#REF!"], [], ["z", 2]], "- filter: {expr: b > 1}", rejects=True)
    assert job.text() == "a,b\nz,2\n"
    assert job.rejects() == [("in.xlsx", 2, '"x,y",#REF!')]


def test_mixed_columns_are_reported_and_have_a_sample(sheet):
    rows = [["a"], [10], ["9"]]
    assert sheet(rows).run().notes == ["column 'a' holds numbers and text, so it is read as text"]
    assert "cast" in sheet(rows, "- sort: {by: a}").error()


def test_formulas_give_their_saved_results(convert):
    job = convert("in.xlsx")
    with xlsxwriter.Workbook(job.path / "in.xlsx", {"date_1904": True}) as book:
        page = book.add_worksheet()
        page.write_column("A1", ["n", 1, 2])
        page.write("B1", "day")
        page.write_datetime("B2", date(2031, 1, 2), book.add_format({"num_format": "dd/mm/yyyy"}))
        page.write_formula("A4", "=A2+A3", None, 3)
        page.write("A5", 4)
        book.add_worksheet().write("A1", "hidden")
        book.worksheets()[1].hide()
    assert job.text() == "n,day\n1,2031-01-02\n2,\n3,\n4,\n"


@pytest.mark.parametrize(
    ("built_in", "number", "text"), [(31, 45000, "2023-03-15"), (57, 45000, "2023-03-15"), (32, 0.5, "12:00:00")]
)
def test_east_asian_dates(convert, built_in, number, text):
    job = convert("in.xlsx")
    with xlsxwriter.Workbook(job.path / "in.xlsx") as book:
        book.add_worksheet().write_column("A1", ["at", number], book.add_format({"num_format": built_in}))
    assert job.text() == f"at\n{text}\n"


@pytest.fixture
def by_hand(sheet, job):
    """A workbook with this XML below the header."""

    def make(rows, calculated=False):
        conversion = sheet([["a", "b"]])
        with zipfile.ZipFile(job.path / "in.xlsx") as old:
            parts = {name: old.read(name) for name in old.namelist()}
        with zipfile.ZipFile(job.path / "in.xlsx", "w") as new:
            for name, data in parts.items():
                kept = data.replace(b' fullCalcOnLoad="1"', b"") if calculated else data
                new.writestr(name, kept.replace(b"</sheetData>", rows.encode() + b"</sheetData>"))
        return conversion

    return make


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<row><c/><c><v>-1E2</v></c></row><row><c><v>9007199254740993</v></c></row>", ",-100\n9007199254740993,\n"),
        ('<row><c r="B2"><v>1</v></c><c r="A2"><v>+9007199254740993</v></c></row>', "9007199254740993,1\n"),
        ('<row r="9"><c r="B9" t="str"><f>x</f><v>&lt;_x000A_</v></c><c r="C9" s="0"/></row>', ',"<\n"\n'),
        ('<row><c t="inlineStr"><is><r><t>a </t></r><r><t>b</t></r><rPh><t>no</t></rPh></is></c></row>', "a b,\n"),
        ('<row><c t="d"><v>2031-01-02T00:00:00</v></c><c t="b"><v>0</v></c></row>', "2031-01-02,False\n"),
    ],
)
def test_cells_as_other_programs_write_them(by_hand, rows, expected):
    assert by_hand(rows).text() == "a,b\n" + expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('<row r="3"><c><v>1</v></c></row><row r="2"><c><v>2</v></c></row>', "row 2 is out of order"),
        ('<row><c r="B2"><v>1</v></c><c r="B2"><v>2</v></c></row>', "cell B2 has two values"),
        ('<row r="2000000"><c><v>1</v></c></row>', "cells at most"),
    ],
)
def test_no_cell_is_dropped_for_being_out_of_place(by_hand, rows, message):
    assert message in by_hand(rows).error()


@pytest.mark.parametrize(
    ("rename", "changes"),
    [
        (
            str,
            {
                b"schemas.openxmlformats.org/officeDocument/2006": STRICT,
                MAIN: b"purl.oclc.org/ooxml/spreadsheetml/main",
            },
        ),
        (str.upper, {}),
        (lambda name: name.replace("/", "\\"), {}),
        (str, {b"<fill><patternFill/></fill>": b"<fill/>"}),
    ],
)
def test_workbooks_as_other_programs_pack_them(sheet, rename, changes):
    job = sheet([["a", "day"], ["x & y", date(2031, 1, 2)]])
    with zipfile.ZipFile(job.path / "in.xlsx") as usual:
        parts = {name: usual.read(name) for name in usual.namelist()}
    with zipfile.ZipFile(job.path / "in.xlsx", "w") as other:
        for name, data in parts.items():
            other.writestr(rename(name), reduce(lambda xml, pair: xml.replace(*pair), changes.items(), data))
    assert job.text() == "a,day\nx & y,2031-01-02\n"


@pytest.mark.parametrize(
    ("values", "kind", "keys", "expected"),
    [
        ([1.204, "1.200,5", "3,5"], "float", {}, "1.204 1200.5 3.5"),
        ([1.204, "1,200.5"], "float", {}, "1.204 1200.5"),
        ([1.204, "7"], "float", {}, "1.204 7.0"),
        ([1.204, "1.200"], "float", {"decimal": ",", "thousands": "."}, "1.204 1200.0"),
        ([date(2031, 3, 4), "14/03/2031", "05/03/2031"], "date", {}, "2031-03-04 2031-03-14 2031-03-05"),
    ],
)
def test_a_typed_cell_keeps_its_value_among_text(sheet, values, kind, keys, expected):
    job = sheet([["v"], *([value] for value in values)], [{"cast": {"mapping": {"v": kind}}}], **keys)
    assert job.text().split()[1:] == expected.split()


def test_typed_numbers_do_not_settle_the_marks_of_text(sheet):
    assert "connection.decimal" in sheet([["v"], [3.5], ["1.200"]], "- cast: {mapping: {v: float}}").error()


def test_a_declared_totals_row_is_skipped_even_if_it_was_never_calculated(convert):
    job = convert("in.xlsx")
    with xlsxwriter.Workbook(job.path / "in.xlsx") as book:
        columns = [{"header": "item", "total_string": "All"}, {"header": "kg", "total_function": "sum"}]
        book.add_worksheet().add_table("A1:B4", {"data": [["a", 4], ["b", 6]], "columns": columns, "total_row": True})
    assert job.run().notes == ["in.xlsx: totals row on row 4 skipped"]
    assert job.output.read_text() == "item,kg\na,4\nb,6\n"


@pytest.mark.parametrize(
    ("formula", "is_total"),
    [("=SUBTOTAL(109,B2:B3)", True), ("=SUM($B$2:$B$3)", True), ("=SUM(C2:C3)", False), ("=SUM(B2:B3)/2", False)],
)
def test_a_formula_shows_a_total_that_its_figure_does_not(convert, formula, is_total):
    job = convert("in.xlsx")
    with xlsxwriter.Workbook(job.path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["item", "kg"], ["a", 4], ["b", 6], ["shown"]]):
            sheet.write_row(at, 0, row)
        sheet.write_formula("B4", formula, None, 7)
    if is_total:
        assert "row 4: this seems to be a total" in job.error()
        assert convert("in.xlsx", skip_footer=1).text() == "item,kg\na,4\nb,6\n"
    else:
        assert job.text() == "item,kg\na,4\nb,6\nshown,7\n"


@pytest.mark.parametrize(("data", "message"), [(b"a,b\n", "not an .xlsx"), (b"\xd0\xcf\x11\xe0", ".xls file")])
def test_what_is_not_a_workbook(convert, data, message):
    assert message in convert("in.xlsx", data).error()


@pytest.mark.parametrize(("limit", "value"), [("MAX_CELLS", 3), ("MAX_UNPACKED_BYTES", 8000)])
def test_limits(sheet, monkeypatch, limit, value):
    monkeypatch.setattr(workbook, limit, value)
    assert "Save the sheet as CSV" in sheet([["a", "b"], [1, 2]]).error()


@pytest.mark.parametrize("mode", ["auto", "manual"])
@pytest.mark.parametrize("cell", ["A1", "A2"])
def test_the_zero_that_stands_in_for_a_result_is_refused(convert, mode, cell):
    job = convert("in.xlsx")
    with xlsxwriter.Workbook(job.path / "in.xlsx") as book:
        book.set_calc_mode(mode)
        page = book.add_worksheet()
        page.write_column("A1", ["n", 0, 0])
        page.write_formula(cell, "=1+1")
    assert f"the formula in cell {cell} was never calculated" in job.error()


@pytest.mark.parametrize("kind", ["n", "str", "b", "e", "inlineStr"])
def test_a_formula_of_any_kind_needs_a_result(by_hand, kind):
    assert "A2 was never calculated" in by_hand(f'<row><c t="{kind}"><f>x</f></c></row>').error()


def test_a_calculated_formula_may_give_zero_or_nothing(by_hand):
    job = by_hand('<row><c><f>x</f><v>0</v></c><c t="str"><f>x</f><v></v></c></row>', calculated=True)
    assert job.text() == "a,b\n0,\n"


@pytest.mark.parametrize(
    ("written", "meant"),
    [("_xD83D__xDE00_", "😀"), ("caf_x00e9_", "café"), ("_x005F_x0041_", "_x0041_"), ("_xD83D_", "_xD83D_")],
)
def test_escapes(by_hand, written, meant):
    assert by_hand(f'<row><c t="inlineStr"><is><t>{written}</t></is></c></row>').text() == f"a,b\n{meant},\n"


@pytest.mark.parametrize(
    ("cell", "expected", "is_cut"),
    [
        ("><v>-0.0</v></c>", "0", True),
        (' s="0"><v>1.50</v></c>', "1.5", True),
        ("><v>9007199254740993</v></c>", "9007199254740993", True),
        ("><v>1e22</v></c>", "1e+22", True),
        ("><v> 7 </v></c>", "7", True),
        (' t="str"><f t="shared" si="0">"&lt;"</f><v>a&amp;b s="c" &#233;_x0041_</v></c>', '"a&b s=""c"" éA"', True),
        (' t="str"><v>a r="c"</v></c>', '"a r=""c"""', False),
        (' t="str"><v>&lt;c r="C2"</v></c>', '"<c r=""C2"""', False),
        (' t="str"><v>a\r\nb</v></c>\n', '"a\nb"', True),
        (' t="inlineStr"><is><t xml:space="preserve"> a&gt;</t></is></c>', " a>", True),
        (' t="inlineStr"><is><r><t>a</t></r><r><t>b</t></r></is></c>', "ab", True),
        ("><v/></c>", "", True),
        ("/>", "", True),
        (' t="inlineStr"><is><t>a</t><r><t>b</t></r></is></c>', "ab", False),
        (' t="str"><v>a<![CDATA[<c r="B2">]]></v></c>', '"a<c r=""B2"">"', False),
        ('/><!-- <c r="B2"><v>1</v></c> -->', "", False),
        ("/><c r='B2'><v>1</v></c>", "1", False),
        ('/><c t="b" r="B2"><v>1</v></c>', "True", False),
    ],
)
def test_a_sheet_that_is_cut_reads_as_one_that_is_parsed(by_hand, monkeypatch, cell, expected, is_cut):
    job = by_hand(f'<row r="2" spans="1:2"><c r="A2"><v>1</v></c><c r="B2"{cell}</row><row r="3"/>')
    with monkeypatch.context() as patch:
        patch.setattr(markup, "_BLOCK_BYTES", 1)
        if is_cut:
            patch.setattr(markup, "parsed_blocks", None)
        assert job.text() == f"a,b\n1,{expected}\n"
    job.output.unlink()
    monkeypatch.setattr(markup, "cut_blocks", Mock(side_effect=markup.NeedsXmlParser))
    assert job.text() == f"a,b\n1,{expected}\n"


@pytest.mark.parametrize(
    "rows",
    [
        '<row r="2"><c r="A2"><v>1</v></row>',
        '<row r="2"><c r="A2"><v>1</v></c>',
        '<row r="2"><c r="A2"><v>nan</v></c></row>',
        '<row r="2"><c r="A2" t="str"><v>a&b</v></c></row>',
        '<row r="2"><c r="A2" t="s"><v>99</v></c></row>',
        '<row r="2"><c r="A2"><v>1</v></c></row><row r="2"><c r="B2"><v>1</v></c></row>',
    ],
)
def test_damaged_rows(by_hand, rows):
    assert "damaged" in by_hand(rows).error()


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("layout", ["yyyy-mm-dd", "yyyy-mm-dd hh:mm"])
def test_dates_are_those_that_openpyxl_gives(convert, layout, date_1904):
    random = Random(1)
    numbers = [59, 61, 45000, 45000.9999999999, 2_900_000, *(random.uniform(1, 2_950_000) for _ in range(300))]
    job = convert("in.xlsx", to="out.parquet")
    with xlsxwriter.Workbook(job.path / "in.xlsx", {"date_1904": date_1904}) as book:
        book.add_worksheet().write_column("A1", ["at", *numbers], book.add_format({"num_format": layout}))
    job.run()
    _, *expected = (row[0] for row in openpyxl.load_workbook(job.path / "in.xlsx").active.values)
    assert pl.read_parquet(job.output)["at"].to_list() == expected
