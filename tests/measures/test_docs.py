"""The examples in the docs and the docstrings."""

import doctest
from pathlib import Path

import pytest

from natfit import measures

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["functions.md", "maths.md", "migrating-functions.md"])
def test_page(page):
    outcome = doctest.testfile(str(DOCS / page), module_relative=False, encoding="utf-8")
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("name", measures.__all__)
def test_docstring(name):
    (examples,) = doctest.DocTestFinder().find(getattr(measures, name))
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0
    assert outcome.failed == 0
    assert f"natfit.{name}(" in (DOCS / "functions.md").read_text("utf-8")
