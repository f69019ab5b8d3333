"""The manual's examples run and print what it shows, and its links lead somewhere."""

import doctest
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import natfit
import natfit.report
from natfit.model.activations import ACTIVATIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_GPU = ROOT / "docs" / "gpu.md"
NUMBER = r"-?\d+\.\d*"


def blocks(page):
    return re.findall(r"```(?:python|pycon)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


class NearlyChecker(doctest.OutputChecker):
    """An Auto model's last digits depend on the processor, so its numbers need only be close."""

    def check_output(self, want, got, optionflags):
        if re.sub(rf"\s|{NUMBER}", "", want) != re.sub(rf"\s|{NUMBER}", "", got):
            return False
        shown, found = (np.array(re.findall(NUMBER, text), float) for text in (want, got))
        return shown.shape == found.shape and np.allclose(found, shown, rtol=0.02, atol=0.05)


@pytest.mark.filterwarnings("ignore::natfit.UnfamiliarRowsWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page != NEEDS_A_GPU], ids=lambda it: it.name
)
def test_a_pages_examples_hold(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # An example may register an activation, which other tests must not meet.
    monkeypatch.setitem(ACTIVATIONS, "sine", None)
    has_auto = "natfit.Auto" in "".join(blocks(page))
    runner, names = doctest.DocTestRunner(NearlyChecker() if has_auto else None), {}
    for block in blocks(page):
        if not block.startswith(">>>"):
            exec(block, names)
            continue
        examples = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
        assert runner.run(examples, clear_globs=False).failed == 0
        names = examples.globs


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted([*natfit.__all__, *natfit.report.__all__])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
