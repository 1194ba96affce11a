"""Workbooks that Brewery writes, as openpyxl and Brewery itself read them."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from brewery.connectors.excel import destination
from brewery.errors import DataError, JobError

CELLS = {
    "int": [(7, 7), (None, None), (1234567890123456, "1234567890123456")],
    "float": [(0.1 + 0.2, 0.1 + 0.2), (float("inf"), "inf"), (-1e300, -1e300)],
    "money": [(Decimal("-2.50"), -2.5), (Decimal("12345678901234.56"), "12345678901234.56"), (None, None)],
    "bool": [(True, True), (False, False), (None, None)],
    "text": [("=1+1", "=1+1"), ("007", "007"), (" <a> & b\n", " <a> & b\n")],
    "date": [(date(2031, 1, 31), datetime(2031, 1, 31)), (date(1899, 1, 1), "1899-01-01"), (None, None)],
    "at": [
        (datetime(2031, 1, 31, 23, 59, 59, 123000),) * 2,
        (datetime(2031, 1, 31, 1, 2, 3, 4), "2031-01-31 01:02:03.000004"),
        (None, None),
    ],
    "time": [(time(12, 30), time(12, 30)), (None, None), (None, None)],
    "took": [(timedelta(hours=30), timedelta(hours=30)), (timedelta(hours=-1), "-PT1H"), (None, None)],
}


def workbook(**load):
    return {"type": "excel", "load": {"table": "out.xlsx", "mode": "replace", **load}}


def test_a_cell_is_typed_only_if_excel_keeps_its_value(job):
    pl.DataFrame({name: [given for given, _ in cells] for name, cells in CELLS.items()}).write_parquet(
        job.path / "in.parquet"
    )
    job.write(
        source={"type": "parquet", "extract": {"table": "in.parquet"}}, destination=workbook(sheet="Q1 & Q2")
    ).run()
    sheet = openpyxl.load_workbook(job.path / "out.xlsx")["Q1 & Q2"]
    assert {name.value: [cell.value for cell in cells] for name, *cells in sheet.columns} == {
        name: [read for _, read in cells] for name, cells in CELLS.items()
    }
    assert (sheet["E2"].data_type, sheet["C2"].number_format, sheet.freeze_panes) == ("s", "0.00", "A2")
    assert sheet.column_dimensions["G"].width > 26 > sheet.column_dimensions["D"].width
    assert openpyxl.load_workbook(job.path / "out.xlsx", read_only=True).active.calculate_dimension() == "A1:I4"


def test_any_text_reads_back_and_the_bytes_do_not_depend_on_the_chunks(job):
    data = "=h,b\n" + '_x0041_x0042_,\x01\n,"a\rb"\n😀,@SUM(A1)\n' * 20
    job.write(data, destination=workbook()).run()
    written = (job.path / "out.xlsx").read_bytes()
    job.run(chunk_bytes=30)
    assert (job.path / "out.xlsx").read_bytes() == written
    assert job.write(source={"type": "excel", "extract": {"table": "out.xlsx"}}).result() == data


def test_what_a_sheet_cannot_hold_is_refused(job, monkeypatch):
    with pytest.raises(DataError, match=r"line 3.*32,767"):
        job.write("a\nx\n" + "😀" * 17_000 + "\n", destination=workbook()).run()
    monkeypatch.setattr(destination, "MAX_ROWS", 3)
    with pytest.raises(DataError, match="more than the 2 rows"):
        job.write("a\nx\ny\nz\n", destination=workbook()).run()
    assert not (job.path / "out.xlsx").exists()


@pytest.mark.parametrize(("load", "said"), [({"mode": "append"}, "appended"), ({"sheet": "New"}, "lose its sheet")])
def test_nothing_of_an_old_workbook_is_lost(job, load, said):
    job.write("a\n", destination=workbook(mode="append")).run()
    with pytest.raises(JobError, match=said):
        job.write("a\ny\n", destination=workbook(**load)).run()
