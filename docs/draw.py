"""Run the guide's Python blocks, and save each figure as the picture that follows its block."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parent
_PARTS = re.compile(r"^```python\n(.*?)^```|^!\[[^]]*\]\(pictures/([^)]+)\)", re.M | re.S)


def draw(folder):
    """Write the pictures into `folder`, and return the guide's variables."""
    plt.switch_backend("agg")
    variables = {}
    for code, picture in _PARTS.findall((DOCS / "guide.md").read_text(encoding="utf-8")):
        if code:
            exec(code, variables)
            continue
        (number,) = plt.get_fignums()
        plt.figure(number).savefig(folder / picture, dpi=110)
        plt.close(number)
        with Image.open(folder / picture) as image:  # A palette keeps the repository small.
            small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(folder / picture, optimize=True)
    return variables


if __name__ == "__main__":
    draw(DOCS / "pictures")
