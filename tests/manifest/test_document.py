import pytest

from brewery.errors import JobError
from brewery.manifest.document import read_document
from brewery.manifest.problems import Problems


def read(tmp_path, text):
    (path := tmp_path / "job.yaml").write_text(text.replace("~", "\xa0"))
    problems = Problems()
    document = read_document(path, "job.yaml", problems)
    problems.raise_any()
    return document.plain()


@pytest.mark.parametrize("line", ["  b:~int", "~~b: int", "  b: int~", "  b: [x,~y]", "  -~b"])
def test_a_pasted_no_break_space_is_named_on_its_line(tmp_path, line):
    with pytest.raises(JobError, match="line 2: a no-break space"):
        read(tmp_path, f"a:\n{line}\n  c: str\n")


def test_a_no_break_space_may_be_part_of_a_value(tmp_path):
    text = "a: '~'  # x:~y\nnet~kg: |\n  ~x\n"
    assert read(tmp_path, text) == {"a": "\xa0", "net\xa0kg": "\xa0x\n"}


def test_a_decimal_type_keeps_its_comma_within_braces(tmp_path):
    assert read(tmp_path, "{a: decimal(18,2), b: decimal(9, 2)}") == {"a": "decimal(18,2)", "b": "decimal(9,2)"}
