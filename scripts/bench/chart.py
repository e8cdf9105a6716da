"""The chart of accuracy against time. The groups `tables`, `text` and `models` each leave the points of one panel."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from scripts.bench.harness import WORK, clock

_PANELS = "tables", "text", "models"
_OURS, _THEIRS = "#b2182b", "#4d6a86"


class Point(NamedTuple):
    seconds: float
    accuracy: float  # from 0 to 1


def keep_points(panel: str, title: str, points: Mapping[str, Point]) -> None:
    (WORK / f"points-{panel}.json").write_text(json.dumps([title, points]))


def _draw(axes: Axes, title: str, points: Mapping[str, Point]) -> None:
    times, accuracies = zip(*points.values(), strict=True)
    line = (max(accuracies) - min(accuracies)) / 20  # about the height of a name
    for name, point in points.items():
        colour = _OURS if name.startswith("fastperc") else _THEIRS
        axes.plot(*point, "o", color=colour, markersize=7)
        is_blocked = any(
            other.seconds > point.seconds and abs(other.accuracy - point.accuracy) < line for other in points.values()
        )
        offset, side = ((0, -13), "center") if is_blocked else ((7, 0), "left")
        axes.annotate(name, point, offset, textcoords="offset points", ha=side, va="center", color=colour, size=9)
    axes.set(title=title, xscale="log", xlabel="time to fit", xlim=(min(times) / 2, max(times) * 4))
    axes.margins(y=0.15)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.locator_params("y", nbins=5, steps=[1, 2, 5])
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def chart() -> None:
    paths = [path for panel in _PANELS if (path := WORK / f"points-{panel}.json").exists()]
    if not paths:
        raise SystemExit(f'There is nothing to draw yet. Run: make bench ONLY="{" ".join(_PANELS)} chart"')
    figure = Figure((3.7 * len(paths), 3.4), dpi=120, layout="constrained")
    for axes, path in zip(figure.subplots(1, len(paths), squeeze=False)[0], paths, strict=True):
        title, points = json.loads(path.read_text())
        _draw(axes, title, {name: Point(*point) for name, point in points.items()})
    figure.axes[0].set_ylabel("test accuracy")
    figure.savefig(WORK / "accuracy-and-time.png")
    print(f"\nDrew {WORK / 'accuracy-and-time.png'}")
