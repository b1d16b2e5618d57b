"""Draw the race table of docs/speed.md as docs/pictures/speed.png."""

import re

from matplotlib.figure import Figure

from benchmarks.datasets import ROOT

_ROW = re.compile(r"^\| (\w+)/\S+ \|[^|]+\|[^|]+\| ([\d.]+)× \|", re.MULTILINE)
_TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]


def main() -> None:
    rows = _ROW.findall((ROOT / "docs" / "speed.md").read_text())
    rows.sort(key=lambda row: row[0])
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    ax = figure.subplots()
    ax.scatter(
        [float(ratio) for _, ratio in rows], [kind for kind, _ in rows], color="#0072B2", alpha=0.6
    )
    ax.axvline(1, color="0.2", linewidth=1, label="level")
    ax.axvline(2, color="#D55E00", linewidth=1, linestyle="--", label="twice as fast")
    ax.set(xscale="log", xlabel="the fastest peer's time over ours; one dot a case")
    ax.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    ax.invert_yaxis()
    ax.legend(loc="upper right")
    figure.savefig(ROOT / "docs" / "pictures" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
