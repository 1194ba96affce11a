"""The manual must agree with the product. test_examples.py runs its code blocks."""

import re

import pytest

from docs import make_steps
from tests.manual import PAGES, ROOT


def test_the_step_reference_is_current():
    assert make_steps.PAGE.read_text() == make_steps.reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    targets = [target.partition("#")[0] for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)]
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
