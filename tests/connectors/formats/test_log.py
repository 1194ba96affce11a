import gzip
import json
import random
from dataclasses import replace

import pytest

from brewery import native
from brewery.connectors.log.source import LogConnection
from brewery.ops.work import Work

WEB = '::1 - {} [10/Oct/2030:13:55:36 -0700] "GET /a?q=\\"x\\" HTTP/1.1" 200 -'
COMMON = {"host": "::1", "time": "10/Oct/2030:13:55:36 -0700", "request": 'GET /a?q=\\"x\\" HTTP/1.1', "status": "200"}
LEVELS = r"(?P<level>[A-Z]+) (?P<message>.*)"


@pytest.mark.parametrize(
    ("preset", "line", "expected"),
    [
        ("apache_common", WEB.format("-") + "  ", COMMON),
        ("apache", WEB.format("jo lee") + ' "-" "curl/8"', COMMON | {"user": "jo lee", "user_agent": "curl/8"}),
        ("nginx", WEB.format("jo") + ' "/b" ""', COMMON | {"user": "jo", "referer": "/b"}),
        ("nginx", WEB.format("-") + ' "-" "-" "10.0.0.1"', COMMON | {"forwarded_for": "10.0.0.1"}),
        (
            "syslog",
            "Oct  1 22:14:15 tank sshd[42]: a: b",
            {"time": "Oct  1 22:14:15", "host": "tank", "program": "sshd", "pid": "42", "message": "a: b"},
        ),
        (
            "syslog",
            "<13>2030-10-01T22:14:15+02:00 tank last message repeated",
            {"priority": "13", "time": "2030-10-01T22:14:15+02:00", "host": "tank", "message": "last message repeated"},
        ),
        (
            "syslog_rfc5424",
            '<165>1 - tank app - ID4 [a b="\\]"][c] \ufeffhi',
            {"priority": "165", "host": "tank", "program": "app"}
            | {"message_id": "ID4", "data": '[a b="\\]"][c]', "message": "hi"},
        ),
    ],
)
def test_presets(convert, preset, line, expected):
    row = json.loads(convert("in.log", line, to="out.jsonl", preset=preset).text())
    assert {name: value for name, value in row.items() if value is not None} == expected


@pytest.mark.parametrize("null_values", [None, [], ["jo", "curl/8"], ["-0700]"]])
@pytest.mark.parametrize(("preset", "more"), [("apache_common", 0), ("apache", 2), ("nginx", 2), ("nginx", 3)])
def test_the_shortcut_for_plain_web_logs_finds_what_the_pattern_does(preset, more, null_values):
    def outcome(piece):
        work = Work(keeps_rejects=True)
        (batch,) = piece.batches(work)
        rows = bytes(batch.to_csv(native.Style())), batch.to_polars().rows(named=True), batch.origins.values().to_list()
        return (rows, +work.counts, work.bad_rows, work.scan), batch.cells is not None

    rng, shortcuts = random.Random(more), 0
    line = '::1 - jo [10/Oct/2030:13:55:36 -0700] "GET /é,\\x16" 200 -' + "".join([' "-"', ' "curl/8"', ' ""'][:more])
    blank = LogConnection(preset=preset, null_values=null_values).blank_piece()
    for _ in range(150):
        text = list(line + rng.choice(["\n", "\r\n"]) + line + rng.choice(["", "\n"]))
        for _ in range(rng.randrange(3)):
            text[rng.randrange(len(text))] = rng.choice(["", " ", '"', "\\", '\\"', "[", "]", "\r", "\n", "-", "7"])
        piece = blank.with_parts(["".join(text).encode()])
        found, took_shortcut = outcome(piece)
        assert found == outcome(replace(piece, shortcuts=[]))[0]
        shortcuts += took_shortcut
    assert shortcuts > 40 or null_values == ["-0700]"]


def test_casts_settle_from_the_sample(convert):
    steps = "[cast: {mapping: {time: datetime, size: int}}, select: {columns: [time, size]}]"
    text = convert("in.log", WEB.format("-"), steps, preset="apache_common").text()
    assert text == "time,size\n2030-10-10 13:55:36-07:00,\n"
    assert "cast" in convert("in.log", "9\n10\n", "- sort: {by: n}", pattern=r"(?P<n>\d+)").error()


@pytest.mark.parametrize(
    ("pattern", "data", "expected"),
    [
        (r"(a|b)(?<x>\d)?", "a1\nb\n", 'x\n1\n""\n'),
        ("(?x) (?P<x>\\d) # a digit", "1\n", "x\n1\n"),
        (r"(?P<x>a)|b", "a\nb\n", 'x\na\n""\n'),
        (r"(?P<x>.*)", "\ufeffx^a\r\n \r\n\r\nb\rc", 'x\nx^a\n"b\rc"\n'),
        (r"(?P<x>.*)", "", "x\n"),
    ],
)
def test_patterns(convert, pattern, data, expected):
    assert convert("in.log", data, pattern=pattern).text(chunk_bytes=1) == expected


def test_lines_that_do_not_match_are_bad_rows(convert):
    data = b"INFO a\n\nnoise\nINFO caf\xe9\nINFO b"
    assert "in.log, line 3: the pattern does not match 'noise'" in convert("in.log", data, pattern=LEVELS).error()
    job = convert("in.log.gz", gzip.compress(data), pattern=LEVELS, rejects=True)
    assert job.text() == "level,message\nINFO,a\nINFO,b\n"
    assert job.rejects() == [("in.log.gz", 3, "noise"), ("in.log.gz", 4, "INFO caf\\xe9")]
    assert "café" in convert("in.log", b"INFO caf\xe9", pattern=LEVELS, encoding="cp1252").text()


@pytest.mark.parametrize("keys", [{"multiline": True}, {"entry_start": "[A-Z]+ "}])
def test_entries_are_the_same_at_every_cut(convert, keys):
    data = b"stray\nERROR a\r\n  at x\r\n\r\n  at y\n\nINFO b\nWARN c\n \xff\nINFO d\n e"
    job = convert("in.log", data, pattern=LEVELS, rejects=True, **keys)
    for chunk_bytes in range(1, len(data) + 1):
        assert job.text(chunk_bytes=chunk_bytes) == 'level,message\nERROR,"a\n  at x\n\n  at y"\nINFO,b\nINFO,"d\n e"\n'
        assert job.rejects() == [("in.log", 1, "stray"), ("in.log", 8, "WARN c\n \\xff")]


def test_long_entries_sort_across_partitions(convert):
    numbers = random.Random(0).sample(range(40), 40)
    data = "".join(f"{n} start\n" + " more\n" * 30 * n for n in numbers)
    steps = "[cast: {mapping: {n: int}}, sort: {by: n}]"
    job = convert("in.log", data, steps, to="out.jsonl", pattern=r"(?P<n>\d+) (?P<text>.*)", multiline=True)
    rows = list(map(json.loads, job.text(chunk_bytes=3000).splitlines()))
    assert rows == [{"n": n, "text": "start" + "\n more" * 30 * n} for n in range(40)]


def test_an_entry_has_a_size_limit(convert):
    data = b"INFO a\n" + b"x" * (native.MAX_RECORD_BYTES + 1)
    assert "line 2: the record is longer than 64 MB" in convert("in.log", data, pattern=LEVELS, rejects=True).error()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "either `pattern` or `preset`"),
        ({"pattern": LEVELS, "preset": "nginx"}, "either `pattern` or `preset`"),
        ({"pattern": r"(\w+)"}, "named group"),
        ({"pattern": "(?P<a>x"}, "unclosed group"),
        ({"pattern": "(?P<a>x)(?=y)"}, "look-around"),
        ({"pattern": LEVELS}, "CR alone"),
    ],
)
def test_refusals(convert, keys, message):
    assert message in convert("in.log", "INFO a\rINFO b\r", **keys).error()


def test_text_that_only_looks_like_a_group_is_none(convert):
    assert "named group" in convert("in.log", "P<a>", pattern=r"\(?P<a>").error()
