"""Pictures of learning curves, the confusion matrix and the weights."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastperc.base.arrays import Array, take, to_dense
from fastperc.base.files import replacing
from fastperc.errors import FastpercError, plain, require
from fastperc.learners.kernel.state import KernelState
from fastperc.model.metrics import Report
from fastperc.model.model import Model
from fastperc.model.reasons import Effect
from fastperc.tables.table import TEXT

require("matplotlib", "plot", "--plot")

import matplotlib  # noqa: E402
from matplotlib.axes import Axes  # noqa: E402
from matplotlib.figure import Figure, SubFigure  # noqa: E402
from matplotlib.ticker import MaxNLocator, PercentFormatter  # noqa: E402

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_MOST_IN_MATRIX, _MOST_PICTURES, _MOST_BAR_CHARTS = 30, 20, 6
_MOST_EFFECTS = 6
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
_RED, _BLUE = "#b2182b", "#2166ac"


def check_path(path: str) -> str:
    form = os.path.splitext(path)[1][1:].lower()
    if form not in FORMATS:
        raise FastpercError(f"--plot {path}: the name must end in one of {', '.join('.' + f for f in FORMATS)}.")
    return form


def draw(
    path: str, model: Model, curves: bool = False, report: tuple[Report, str] | None = None, weights: bool = False
) -> None:
    """Write the chosen panels to one file. `report` comes with the name of the rows it is about."""
    top: list[Callable[[Axes], None]] = [lambda axes: _curves(axes, model)] if curves else []
    top += [lambda axes: _confusion(axes, *report)] if report else []
    bands: list[tuple[float, Callable[[SubFigure], None]]] = []  # each with its height
    if top:
        shown = min(len(model.classes), _MOST_IN_MATRIX) if report else 0
        bands.append((max(4.0, 0.27 * shown + 1), lambda figure: _side_by_side(figure, top)))
    if report and len(model.classes) == 2 and report[0].curves:
        bands.append((3.6, lambda figure: _rankings(figure, report[0])))
    if weights:
        bands += _learned(model)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        heights = [height for height, _ in bands]
        width = heights[0] + 1.5 if len(top) == len(bands) == 1 else 11
        figure = Figure((width, sum(heights)), dpi=120, layout="constrained")
        parts = figure.subfigures(len(bands), 1, height_ratios=heights, squeeze=False)[:, 0]
        for (_, band), part in zip(bands, parts, strict=True):
            band(part)
        with replacing(path) as file:
            figure.savefig(file, format=check_path(path))


def _side_by_side(figure: SubFigure, panels: Sequence[Callable[[Axes], None]]) -> None:
    for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        panel(axes)


def _learned(model: Model) -> list[tuple[float, Callable[[SubFigure], None]]]:
    """Pictures where the features are an image. Otherwise each top column's effect, and the weights of any words."""
    show = _support if model.settings.kernel else _pictures if _picture_shape(model) else _bars
    own = _weights_height(model), lambda figure: show(figure, model)
    found = [] if _picture_shape(model) else [effect for effect in model.column_effects[:_MOST_EFFECTS] if effect.size]
    if not found:
        return [own]
    by_column = 0.4 + 2.6 * math.ceil(len(found) / 3), lambda figure: _effects(figure, found, model)
    return [by_column, own] if model.schema.having(TEXT) else [by_column]


def _effects(figure: SubFigure, found: Sequence[Effect], model: Model) -> None:
    names = model.schema.labels.names[-model.state.outputs :]
    subject = f"the score for {_short(names[0])}" if len(names) == 1 else "the scores"
    figure.suptitle(f"How the columns that count most change {subject}")
    grid = figure.subplots(math.ceil(len(found) / 3), min(len(found), 3), sharey=True, squeeze=False).ravel()
    for axes in grid[len(found) :]:
        axes.set_visible(False)
    for axes, effect in zip(grid, found, strict=False):
        changes = effect.changes[:, :_MOST_BAR_CHARTS]
        if isinstance(effect.values, list):
            axes.plot(changes, "o", label=[_short(name) for name in names[:_MOST_BAR_CHARTS]])
            axes.set_xticks(range(len(changes)), [_short(name, 14) for name in effect.values], rotation=35, ha="right")
            axes.set_xlim(-0.5, len(changes) - 0.5)
        else:
            axes.plot(effect.values, changes, ".-", label=[_short(name) for name in names[:_MOST_BAR_CHARTS]])
            axes.tick_params(axis="x", labelrotation=35 if effect.values.dtype.kind == "M" else 0)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title(_short(effect.column, 36))
    if len(names) > 1:
        grid[0].legend(frameon=False)


def _rankings(figure: SubFigure, report: Report) -> None:
    """ROC, precision against recall and, if there are probabilities, how true they are."""
    assert report.ranked is not None
    (curve,), (labels, values) = report.curves, report.ranked
    roc, precision, *calibration = figure.subplots(1, 2 if report.log_loss is None else 3)
    chance: dict[str, Any] = {"color": "#888888", "linestyle": ":"}
    roc.plot(np.append(0, curve.false_alarm_rate), np.append(0, curve.recall), color=_BLUE)
    roc.plot([0, 1], [0, 1], **chance)
    roc.set(title=f"ROC: AUC {curve.auc:.3f}", xlabel="false positive rate", ylabel="recall")
    precision.plot(curve.recall, curve.precision, color=_BLUE)
    precision.plot([0, 1], [labels.mean()] * 2, **chance)
    title = f"Finding {_short(report.classes[1])}: average precision {curve.average_precision:.3f}"
    precision.set(title=title, xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    for axes in calibration:
        tenths = np.array_split(np.argsort(values[:, 0]), min(10, len(labels)))
        said, found = [values[rows, 0].mean() for rows in tenths], [labels[rows].mean() for rows in tenths]
        axes.plot(said, found, "o-", color=_BLUE)
        axes.plot(*[[0, max(*said, *found)]] * 2, **chance)
        axes.set(title="Calibration, by tenths of the rows", xlabel="mean probability", ylabel="true share")


def _short(text: str, most: int = 22) -> str:
    text = plain(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _curves(axes: Axes, model: Model) -> None:
    history = model.history
    lines: dict[str, Sequence[float | None]] = {
        "test rows": [epoch.test_accuracy for epoch in history],
        "validation rows": [epoch.validation_accuracy for epoch in history],
        "training rows": [epoch.train_accuracy for epoch in history],
    }
    if model.settings.multiclass == "joint" or model.state.outputs == 1:
        lines["training rows, as they are learned"] = [1 - epoch.mistakes / max(epoch.rows, 1) for epoch in history]
    for (name, values), colour in zip(lines.items(), (_BLUE, _RED, "#1b7837", "#888888"), strict=False):
        if any(value is not None for value in values):
            axes.plot([epoch.epoch for epoch in history], np.array(values, float), ".-", label=name, color=colour)
    if model.epoch != history[-1].epoch:
        axes.axvline(model.epoch, color="black", linestyle=":", label="epoch kept")
    axes.set(title="Accuracy by epoch", xlabel="epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend(frameon=False)


def _confusion(axes: Axes, report: Report, rows: str) -> None:
    kept = np.sort(np.argsort(-report.support, kind="stable")[:_MOST_IN_MATRIX])
    counts = np.array([report.confusion_row(k)[kept] for k in kept])
    names = [_short(report.classes[k], 14) for k in kept]
    shade = np.sqrt(counts / np.maximum(report.support[kept, None], 1))  # the root lets rare confusions show
    axes.imshow(shade, cmap="Blues", vmin=0, vmax=1)
    for (i, j), count in np.ndenumerate(counts):
        if count:
            size, colour = (
                9 if len(kept) < 8 else 7 if len(kept) < 14 else 5.5,
                "white" if shade[i, j] > 0.6 else "black",
            )
            axes.text(j, i, count, ha="center", va="center", fontsize=size, color=colour)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if max(map(len, names)) * len(kept) > 40 else {}
    axes.set_xticks(range(len(kept)), names, **slanted)
    axes.set_yticks(range(len(kept)), names)
    some = f", {len(kept)} largest classes" if len(kept) < len(report.classes) else ""
    axes.set(title=f"Confusion on {rows}{some}: {report.accuracy:.2%} right", xlabel="predicted", ylabel="true")


def _picture_shape(model: Model) -> tuple[int, ...] | None:
    shape = model.schema.picture_shape() if model.features.numbers else None
    return shape if shape and (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)) else None


def _weights_height(model: Model) -> float:
    if model.settings.kernel:
        return 3.0
    if _picture_shape(model):
        return 0.4 + (
            1.3 * math.ceil(min(model.state.outputs, _MOST_PICTURES) / 10) if model.state.outputs > 1 else 2.6
        )
    return 0.4 + 2.8 * math.ceil(min(model.state.outputs, _MOST_BAR_CHARTS) / 3)


def _grid(figure: SubFigure, model: Model, most: int, across: int, title: str) -> list[tuple[int, Axes]]:
    """Axes for the first classes, each under its name."""
    names = model.schema.labels.names[-model.state.outputs :]
    count = min(len(names), most)
    figure.suptitle(title + (f" (the first {count} of {len(names)} classes)" if count < len(names) else ""))
    grid = figure.subplots(math.ceil(count / across), min(count, across), squeeze=False).ravel()
    for axes in grid[count:]:
        axes.set_visible(False)
    for axes, name in zip(grid, names[:count], strict=False):
        axes.set_title(_short(name))
    return list(enumerate(grid[:count]))


def _picture(axes: Axes, values: Array, model: Model, **style: Any) -> None:
    shape = _picture_shape(model) or ()
    axes.imshow(values.reshape(*shape[:2], -1).mean(axis=2), **style)
    axes.set_axis_off()


def _pictures(figure: SubFigure, model: Model) -> None:
    weights = model.scaled_coef
    reach = float(np.quantile(np.abs(weights), 0.995)) or 1.0
    for k, axes in _grid(figure, model, _MOST_PICTURES, 10, "Weights: red speaks for the class, blue against it"):
        _picture(axes, weights[k], model, cmap="RdBu_r", vmin=-reach, vmax=reach)


def _bars(figure: SubFigure, model: Model) -> None:
    strongest = model.strongest(10)
    for k, axes in _grid(
        figure, model, _MOST_BAR_CHARTS, 3, "Strongest weights: red speaks for the class, blue against it"
    ):
        names, values = [_short(name) for name, _ in strongest[k]], [value for _, value in strongest[k]]
        axes.barh(
            range(len(values)),
            values,
            color=[_RED if value > 0 else _BLUE for value in values],
            tick_label=names or None,
        )
        axes.invert_yaxis()
        axes.axvline(0, color="black", linewidth=0.6)


def _support(figure: SubFigure, model: Model) -> None:
    """A kernel model has no weights to draw, so show the rows that it leans on."""
    state = model.state
    assert isinstance(state, KernelState)
    if _picture_shape(model):
        figure.suptitle("The support rows with the most weight")
        weight = np.bincount(state.merged.rows, state.merged.steps, len(state.origins))
        heaviest = np.argsort(-weight, kind="stable")[:20]
        grid = figure.subplots(2, 10).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, row, values in zip(grid, heaviest, to_dense(take(state.support, heaviest)), strict=False):
            _picture(axes, values, model, cmap="gray_r")
            axes.set_title(_short(model.schema.labels.names[state.support_classes[row]], 12))
        return
    counts, names = state.summary()["support_rows"][:_MOST_IN_MATRIX], model.schema.labels.names[:_MOST_IN_MATRIX]
    axes = figure.subplots()
    axes.bar(range(len(counts)), counts, color=_BLUE, tick_label=[_short(name, 110 // len(names)) for name in names])
    axes.set(title="Support rows by class")
