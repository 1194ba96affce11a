import gzip

import pytest

WIDTHS = {"id": 3, "name": 6, "kg": 4}
LINES = "  1rye    4.5\n  2Köln  12.0\n007         3\n"
TABLE = "id,name,kg\n1,rye,4.5\n2,Köln,12.0\n007,,3\n"


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (LINES, {}, TABLE),
        ("\ufeff" + LINES.replace("\n", "  \r\n\r\n") + "\x1a", {}, TABLE),
        (LINES, {"columns": {"kg": "10-13", "id": [1, 3], "name": 6}}, "kg,id,name\n4.5,1,rye\n12.0,2,Köln\n3,007,\n"),
        (LINES, {"columns": {"name": "4-9"}, "null_values": "rye"}, 'name\n""\nKöln\n""\n'),
        (f" IDName    KG\n{LINES} IDName    KG\n", {}, TABLE),
        (f"Stock\n\nNo.Grain Mass\n--- ----- ---\n{LINES}\n(3 rows)\n", {}, TABLE),
        (f"{LINES}   Total 19.5\n", {}, TABLE),
        (f"{LINES}  9Total  1.5\n", {}, TABLE + "9,Total,1.5\n"),
        (f"a\nb\n{LINES}# note\nT3\n", {"skip_rows": 2, "skip_footer": 1, "comment": "#"}, TABLE),
        (LINES + "  4oats\n", {"pad_short_rows": True}, TABLE + "4,oats,\n"),
        ("", {}, "id,name,kg\n"),
    ],
)
def test_lines_are_cut_into_columns(convert, text, keys, expected):
    job = convert("in.fixed", text, **{"columns": WIDTHS, **keys})
    assert {job.text(chunk_bytes=size) for size in (1, 20, None)} == {expected}


def test_an_encoded_and_compressed_file_is_cast(convert):
    data = gzip.compress(LINES.replace(".", ",").encode("cp1252"))
    job = convert("in.fixed.gz", data, "- cast: {mapping: {kg: float}}", columns=WIDTHS, encoding="cp1252")
    assert job.text() == TABLE.replace(",3", ",3.0")


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (" idname    kg\n" + LINES + "  4oats   1.25\n", WIDTHS, "line 5: the line has 14 characters"),
        (LINES + "  4oa\n" + LINES, WIDTHS, "line 4: the line has 5 characters"),
        (LINES.encode("cp1252"), WIDTHS, "line 2: byte 0xF6"),
        (LINES, {"id": "0-3"}, "counted from 1"),
        (LINES, {"id": 0}, "'id' needs a width"),
    ],
)
def test_refusals(convert, text, columns, message):
    assert message in convert("in.fixed", text, columns=columns).error(chunk_bytes=20)
