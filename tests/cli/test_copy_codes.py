"""A column that `copy` once found to hold numbers may later get a code, such as a postcode with a leading zero."""

import pytest

from brewery.coordinator.run.job import run_job
from brewery.errors import DataError
from brewery.manifest.copies import CopyRequest


@pytest.mark.parametrize("code", ["01067", "+4420"])
@pytest.mark.parametrize("destination", ["out.db", "out.duckdb", "out.delta"])
def test_a_code_does_not_become_a_number(tmp_path, cluster, destination, code):
    def copy(*zips, **options):
        (tmp_path / "in.csv").write_text("id,zip\n" + "".join(f"1,{each}\n" for each in zips))
        request = CopyRequest(str(tmp_path / "in.csv"), str(tmp_path / destination), mode="append", **options)
        return run_job(request.copies()[0].job, cluster).rows_written

    assert [copy(10115), copy(""), copy("NA"), copy(0, -3)] == [1, 1, 1, 2]
    with pytest.raises(DataError, match="would lose its leading zero or sign") as caught:
        copy(10117, code)
    assert (caught.value.place.line, caught.value.place.column) == (3, "zip")
    assert copy(code, keeps_text=True) == 1
