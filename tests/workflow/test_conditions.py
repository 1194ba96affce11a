import pytest

from brewery.declarations.template import Pasted, Template
from brewery.errors import JobError
from brewery.workflow.conditions import holds


def condition(text, value):
    before, mark, after = text.partition("@")
    return Template([before, Pasted(value, "" if value is None else str(value)), after]) if mark else text


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("@ == 'prod'", "prod", True),
        ("'@' == 'prod'", "prod", True),
        ("@ == 'prod'", "x' or 'a' == 'a", False),
        ("'@' == 'prod'", "x' or 'a' == 'a", False),
        ("@ > 9", "10", True),
        ("@ > '9'", "10", True),
        ("@ == 0.1", "0.10", True),
        ("@ == 9007199254740993", 9007199254740992, False),
        ("-1 < @ <= 3", 3, True),
        ("@ in ['a', 2]", "2", True),
        ("@ not in ['a', 'b']", "a", False),
        ("'00' in @", "007", True),
        ("'eu' in @", ["us", "eu"], True),
        ("@", "false", False),
        ("not @", None, True),
        ("@ == True and not False", "true", True),
        ("@ > 0", None, False),
        ("@ != 'a' or False", None, True),
        ("@ >= '2024-01-01'", "2024-02-01", True),
    ],
)
def test_conditions(text, value, expected):
    assert holds(condition(text, value)) is expected


def test_text_is_not_ordered_against_a_number():
    with pytest.raises(JobError, match="two numbers or two texts"):
        holds(condition("@ > 5", "many"))
