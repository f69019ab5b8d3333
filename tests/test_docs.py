"""The examples in the manual and in the docstrings run, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest

import natfit
from natfit.model.activations import ACTIVATIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTED = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("architecture", "bayes", "estimators", "inference", "kernels", "optimisers")
    ),
    "docs/distributions.md",
    "docs/explaining.md",
    "docs/likelihoods.md",
]
DOCUMENTED = [
    "ConjugateGradient",
    "Gamma",
    "LinearClassifier",
    "LinearRegressor",
    "Momentum",
    "NaturalGradient",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "StudentT",
    "Tweedie",
    "minimize",
]


@pytest.mark.parametrize("page", SCRIPTED)
def test_a_pages_python_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    # An example may register an activation, which other tests must not meet.
    monkeypatch.setitem(ACTIVATIONS, "sine", None)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstrings_example_holds(name):
    value = getattr(natfit, name)
    (examples,) = doctest.DocTestFinder(recurse=False).find(value, globs={name: value})
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
