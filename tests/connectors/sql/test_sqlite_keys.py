"""Keys that SQLite holds as text, although they are times or decimals."""

import pytest

from brewery.errors import DataError

pytestmark = [
    pytest.mark.parametrize("table", ["sqlite"], indirect=True),
    pytest.mark.parametrize("mode", ["upsert", "scd2"]),
]


def load(table, mode, key, type, part=1):
    steps = [{"cast": {"mapping": {"k": type, "part": "int"}}}]
    table.load(f"k,part\n{key},{part}\n", steps, mode=mode, key=["k", "part"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("1.5", "decimal(4,2)"), ("1.5", "decimal(4,3)")),
        (("10", "decimal(4,0)"), ("10", "decimal(4,1)")),
        (("2031-01-02", "date"), ("2031-01-02", "datetime")),
        (("2031-01-02", "datetime"), ("2031-01-02T00:00:00", "str")),
        (("2031-01-02 00:00:00.000000", "str"), ("2031-01-02", "datetime")),
        (("2031-01-02 00:00:00Z", "datetime"), ("2031-01-02 01:00:00+01:00", "str")),
    ],
)
def test_a_key_is_not_added_in_a_second_spelling(table, mode, old, new):
    load(table, mode, *old)
    with pytest.raises(DataError, match="would hold one key twice"):
        load(table, mode, *new)
    load(table, mode, *new, part=2)
    assert sorted(table.rows("part")) == [(1,), (2,)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("10", "decimal(4,0)"), ("1", "decimal(4,1)")),
        (("1.5", "str"), ("1.50", "str")),
        (("2031-01-02", "datetime"), ("2031-01-02 00:00:00.000001", "datetime")),
        (("2031-01-02", "date"), ("soon", "str")),
    ],
)
def test_keys_that_differ_are_both_kept(table, mode, old, new):
    for each in old, new, new:
        load(table, mode, *each)
    assert len(table.rows()) == 2
