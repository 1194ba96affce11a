"""`Fill.frame` keeps every value, with or without pyarrow."""

import subprocess
import sys
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pytest

from brewery import DataError, Fill, JobError

PROGRAM = """
import datetime, decimal, sys
if sys.argv[1] == "blocked":
    sys.modules["pyarrow"] = None
import pandas as pd
from brewery import Fill, Pot, Pour

times = pd.to_datetime(["2024-01-31 10:00", None])
frame = pd.DataFrame({
    "text": ["Owl", None],
    "objects": pd.Series(["Fox", float("nan")], dtype=object),
    "string": pd.array([None, "Elk"], "string"),
    "category": pd.Categorical(["ale", None]),
    "int": pd.array([2**60 + 1, None], "Int64"),
    "flag": pd.array([None, True], "boolean"),
    "float": [0.5, None],
    "time": times.as_unit("s"),
    "utc": times.tz_localize("UTC"),
    "berlin": times.tz_localize("Europe/Berlin"),
    "date": [datetime.date(2024, 1, 31), None],
    "decimal": [decimal.Decimal("1.50"), None],
    "mixed": pd.Series([1, 2.5], dtype=object),
    "list": [[1, 2], None],
})
Pot().add_source(Fill.frame(frame)).add_ingredient(Pour.csv(sys.argv[1])).brew()
"""


def test_a_pandas_frame_needs_no_pyarrow():
    for name in ("blocked", "present"):
        subprocess.run([sys.executable, "-c", PROGRAM, name], check=True)
    assert Path("blocked").read_text() == Path("present").read_text()
    assert "\nOwl,Fox,,ale,1152921504606846977,,0.5,2024-01-31 10:00:00," in Path("blocked").read_text()


@pytest.mark.parametrize(("index", "text"), [(["Owl"], "index,a\nOwl,1\n"), ([7], "a\n1\n")])
def test_an_unnamed_index_is_kept_unless_it_numbers_the_rows(brew, index, text):
    assert brew(Fill.frame(pd.DataFrame({"a": [1]}, index=index))) == text


SALES = pd.DataFrame({"beer": ["Owl", "Owl"], "n": [1, 3]})


@pytest.mark.parametrize(
    ("frame", "text"),
    [
        (SALES.groupby("beer").agg({"n": ["sum", "max"]}), "beer,n sum,n max\nOwl,4,3\n"),
        (SALES.groupby("beer")["n"].sum(), "beer,n\nOwl,4\n"),
        (SALES.set_index("n", drop=False), "beer,n\nOwl,1\nOwl,3\n"),
    ],
)
def test_what_pandas_makes_of_a_frame(brew, frame, text):
    assert brew(Fill.frame(frame)) == text


@pytest.mark.parametrize("frame", [SALES.assign(n=[1, "x"]), SALES[["n", "n"]], SALES.rename_axis("n")])
def test_a_pandas_column_that_is_refused_is_named(brew, frame):
    with pytest.raises(DataError, match="column 'n'"):
        brew(Fill.frame(frame))


@pytest.mark.parametrize("make", [dict, partial(pd.DataFrame, dtype=object)])
@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 1, 1), datetime(2024, 1, 2, 10)],
        [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
        [0.5, 2**60 + 1],
        [{"x": date(2024, 1, 1)}, {"x": datetime(2024, 1, 2, 10)}],
    ],
)
def test_a_value_that_its_column_would_change_is_refused(brew, make, values):
    with pytest.raises(DataError, match=r"row 2, column 'a'|cannot be read"):
        brew(Fill.frame(make({"a": values})))


@pytest.mark.parametrize("make", [dict, pd.DataFrame])
def test_uuids_stay_uuids(brew, make):
    text = "123e4567-e89b-12d3-a456-426614174000"
    assert brew(Fill.frame(make({"n": [1, 2], "id": [None, UUID(text)]}))) == f"n,id\n1,\n2,{text}\n"
    with pytest.raises(DataError, match="column 'id'"):
        brew(Fill.frame(make({"id": [UUID(text), object()]})))


def test_periods_are_refused_by_name(brew):
    with pytest.raises(DataError, match="column 'a': it holds pandas periods"):
        brew(Fill.frame(pd.DataFrame({"a": pd.period_range("2024-01", periods=2, freq="M")})))


def test_mixed_values_that_one_type_holds_pass(brew):
    assert brew(Fill.frame({"a": [0.5, 2, None]})).split() == ["a", "0.5", "2.0", '""']


def test_a_spent_stream_does_not_replace_the_first_result(brew):
    fill = Fill.frame(pa.table({"a": [1]}).to_reader())
    assert brew(fill) == "a\n1\n"
    with pytest.raises(JobError, match="used up"):
        brew(fill)
