import pytest
from pydantic import ValidationError

from brewery.connectors.csv.layout import ReadOptions
from brewery.connectors.csv.options import CsvConnection


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {}),
        ({"base_path": "data", "lineterminator": "\r\n", "strict_schema": True}, {}),
        ({"delimiter": "\\t"}, {"delimiter": "\t"}),
        ({"delimiter": "Tab"}, {"delimiter": "\t"}),
        ({"quotechar": ""}, {"quote": None}),
        ({"quotechar": None, "escapechar": "\\"}, {"quote": None, "escape": "\\"}),
        ({"escapechar": '"'}, {}),
        ({"encoding": "UTF8"}, {}),
        ({"encoding": "utf-8-sig"}, {}),
        ({"encoding": "Windows-1252"}, {"encoding": "cp1252"}),
        ({"skip_rows": 0, "header": False}, {"skip_rows": 0, "header": False}),
        ({"delimiter": ",", "decimal": ","}, {"delimiter": ","}),
        ({"thousands": "\xa0", "pad_short_rows": True}, {"pad_short_rows": True}),
        ({"null_values": "NA"}, {"null_values": ("NA",)}),
        ({"null_values": ["NA", -999]}, {"null_values": ("NA", "-999")}),
    ],
)
def test_read_options(given, expected):
    assert CsvConnection(**given).read_options() == ReadOptions(**expected)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"delimiter": "||"}, "one ASCII character"),
        ({"delimiter": "§"}, "one ASCII character"),
        ({"delimiter": ""}, "one ASCII character"),
        ({"quotechar": "\n"}, "line break"),
        ({"delimiter": '"'}, "`delimiter` and `quotechar`"),
        ({"delimiter": "^", "escapechar": "^"}, "`delimiter` and `escapechar`"),
        ({"decimal": ",", "thousands": ","}, "`decimal` and `thousands`"),
        ({"thousands": "0"}, "not a digit"),
        ({"encoding": "ansii"}, "known text encoding"),
        ({"encoding": "zip"}, "known text encoding"),
        ({"skip_rows": -1}, "greater than or equal to 0"),
        ({"null_values": [None]}, "put quotes"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(ValidationError, match=words):
        CsvConnection(**given)


def test_every_option_is_described():
    assert all(field["description"] for field in CsvConnection.model_json_schema()["properties"].values())
