"""The manual's code runs, its links resolve, and the guide draws the pictures that it shows."""

import re
import runpy
from pathlib import Path

import pytest

import knn

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def find(pattern, page):
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S)


def blocks(page):
    return find(r"^```python\n(.*?)^```", page)


def anchors(page):
    titles = find(r"^#+ ([^\n]+)", page)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_the_guide_draws_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = runpy.run_path(str(DOCS / "draw.py"))["draw"](tmp_path)
    shown = find(r"\]\(pictures/([^)]+)\)", DOCS / "guide.md")
    assert {p.name for p in tmp_path.iterdir()} == set(shown)
    assert 1 < guide["choice"].best_k < 100
    X, y = guide["noisy"][300:], guide["y"][300:]
    plain, *remedies = (model.score(X, y) for model in guide["models"].values())
    assert min(remedies) > plain + 0.05


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.name != "guide.md"], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "manual"}  # Not "__main__", under which distributed.md starts workers.
    for code in blocks(page):
        exec(compile(code, page.name, "exec"), variables)


@pytest.mark.skipif(not (ROOT / "knn").is_dir(), reason="links lead into the sources")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in find(r"\]\((?!https?:)([^)\s]+)\)", page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert set(find(r"\]\(docs/([\w-]+\.md)\)", PAGES[0])) == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("name", ["knn", "plot", "distributed"])
def test_the_reference_has_every_public_name(name):
    text = (DOCS / "reference.md").read_text(encoding="utf-8")
    own, *sections = text.split("\n## `knn.")
    if name == "knn":
        module, section = knn, own
    else:
        module = getattr(knn, name)
        (section,) = (section for section in sections if section.startswith(name))
    assert set(module.__all__) <= set(re.findall(r"`(\w+)[(`]", section))
