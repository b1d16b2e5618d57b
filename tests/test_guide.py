"""The guide's code runs, draws the pictures that it shows, and bears out its text."""

import runpy
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def test_the_guide_draws_its_pictures(tmp_path):
    guide = runpy.run_path(str(DOCS / "draw.py"))["draw"](tmp_path)
    assert {p.name for p in tmp_path.iterdir()} == {p.name for p in DOCS.glob("pictures/*.png")}
    assert 1 < guide["choice"].best_k < 100
    X, y = guide["noisy"][300:], guide["y"][300:]
    plain, *remedies = (model.score(X, y) for model in guide["models"].values())
    assert min(remedies) > plain + 0.05
