"""The manual's examples run, each page's in order, and its links lead somewhere."""

import re
from pathlib import Path

import matplotlib
import pytest
import sklearn
from matplotlib import pyplot

CHECKOUT = Path(__file__).parents[1]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

matplotlib.use("Agg")


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def examples_of(page):
    """Each is padded, so that a traceback gives the line of the page."""
    text = page.read_text(encoding="utf-8")
    blocks = [block for block in BLOCK.finditer(text) if block[1] == "python"]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=name_of)
def test_examples_run_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    with sklearn.config_context():
        for example in examples_of(page):
            if "import skl2onnx" in example:  # it may lag behind scikit-learn
                pytest.importorskip("skl2onnx", exc_type=ImportError)
            exec(compile(example, page, "exec"), names)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
