"""Why a row gets its score, and which columns move the scores most.

A column's effect is the change in score when its cell replaces that of a typical row. The columns are put in one
after another, forwards and then backwards, and the two changes are averaged. So the effects add up to the score
exactly, whatever the model, and in a linear one each is simply a weight times a difference.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import (
    Array,
    Coded,
    Csr,
    FeatureRows,
    Rows,
    count_of,
    indices_of,
    owners,
    take,
    to_csr,
    values_of,
)
from fastperc.base.threads import spans
from fastperc.errors import ModelError
from fastperc.features.dataset import Dataset
from fastperc.features.profile import MOST_COLUMNS, Cells, cells_at, examples_of
from fastperc.learners.linear.state import LinearState
from fastperc.model.calibration import calibrated
from fastperc.model.record import Record
from fastperc.model.scoring import scored_data, winners
from fastperc.tables.cells import Value
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, NUMBER, TEXT, TIME

_MOST_CELLS = 1 << 21  # of the made-up rows, at a time
_CURVE_POINTS = 12
_CURVE_ROWS = 64

Reason = tuple[str, float]


class Explanation(NamedTuple):
    """`base`, the effects of the `reasons` and the `rest` add up to `score`."""

    label: Value
    score: float  # of that label; with two classes, the one score
    base: float  # of a typical row
    reasons: list[Reason]  # columns or words with their effects, the largest first
    rest: float  # the effects of all that is not listed


class Effect(NamedTuple):
    """What one column does to the scores."""

    column: str
    size: float  # by how much it moves them: their standard deviation as it alone varies
    values: list[str] | Array  # some categories, or some numbers in rising order
    changes: Array  # `[value, score]`: the mean change that each makes


def _scores(model: Record, cells: Cells, count: int) -> Array:
    data = Dataset(examples_of(model.schema, cells, count), model.features, model.settings.threads)
    return np.concatenate(list(scored_data(calibrated(model.state, model.calibration), data, lambda scores, _: scores)))


def _typical(model: Record) -> Cells:
    """Without a profile it is a row of gaps, which the features fill."""
    if model.profile is not None:
        return model.profile.typical()
    gaps = {j: np.full(1, np.nan) for j in model.schema.having(NUMBER, TIME)}
    return gaps | {j: np.array([""], object) for j in model.schema.having(CATEGORY)}


def _swapped_in(model: Record, cells: Cells, count: int) -> tuple[Array, Array]:
    """The typical row's scores, and `[row, column, score]`: the effect of each of the cells."""
    typical, width = _typical(model), len(cells)
    steps = np.arange(width + 1)
    mixed = {}
    for n, (j, own) in enumerate(cells.items()):
        is_own = np.concatenate([steps > n, steps >= width - n])
        mixed[j] = np.where(is_own, own[:, None], typical[j]).ravel()
    scores = _scores(model, mixed, count * 2 * len(steps)).reshape(count, 2, len(steps), -1)
    changes = np.diff(scores, axis=2)
    return scores[0, 0, 0], (changes[:, 0] + changes[:, 1, ::-1]) / 2


def spelled_cell(schema: Schema, j: int, cell: object) -> str:
    if isinstance(cell, str) or cell != cell:
        return cell if isinstance(cell, str) and cell else "(missing)"
    if j in schema.having(TIME):
        seconds = float(np.clip(np.asarray(cell), -6e10, 2.5e11))
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{cell:.10g}"


def _feature_effects(state: LinearState, rows: Rows, outputs: Array, first: int) -> Csr:
    """The effect of each feature from the `first` on, on the given score of each row."""
    if isinstance(rows, np.ndarray) and not first:
        rows = rows - state.scaling.centres(rows.shape[1])
    held = to_csr(rows)
    weights = state.scorer.weights[outputs[owners(held)], indices_of(held)] * state.scorer.unit
    effects = np.where(indices_of(held) >= first, values_of(held) * weights, 0)
    return Csr(effects, indices_of(held), held.starts - held.starts[0], held.shape)


def _from_feature(rows: FeatureRows, first: int) -> Rows:
    """Rows that have at least the features from the `first` on."""
    if not isinstance(rows, Coded):
        return rows
    rest = rows.rest
    return Csr(rest.values, rest.indices + np.uint32(first), rest.starts, rows.shape)


def _largest(effects: Array, count: int | None) -> list[int]:
    order = np.argsort(-np.abs(effects), kind="stable")
    return order[effects[order] != 0][:count].tolist()


def explanations(model: Record, data: Dataset, count: int | None) -> Iterator[Explanation]:
    schema, state = model.schema, model.state
    is_linear = isinstance(state, LinearState)
    columns = schema.having(NUMBER, CATEGORY, TIME)
    by_feature = is_linear and model.profile is None and schema.only_numbers and model.settings.features != "crosses"
    if not by_feature and (schema.columns is None or len(columns) > MOST_COLUMNS):
        raise ModelError(
            "Crosses and kernels are explained only if they were trained on a file or a frame, "
            f"of up to {MOST_COLUMNS} columns."
        )
    first = 0 if by_feature else model.features.first_word if is_linear else model.features.width
    scorer, classes = calibrated(state, model.calibration), schema.labels.classes.tolist()
    done = 0
    for block in data.blocks():
        held = _from_feature(block.rows, first)
        for part in spans(
            len(block.picks), _MOST_CELLS // (data.row_size if by_feature else 2 * (len(columns) + 4) ** 2)
        ):
            picks, rows = block.picks[part], count_of(part)
            scores = scorer.scores(block.rows, picks)
            labels = winners(scores)
            outputs = np.minimum(labels, scores.shape[1] - 1)
            own = scores[np.arange(rows), outputs]
            cells: Cells = {}
            by_column = np.zeros((rows, 0))
            if not by_feature:
                by_kind = cells_at(data.examples, done + np.arange(rows))
                cells = {j: by_kind[j] for j in columns}  # in the table's order
                bases, effects = _swapped_in(model, cells, rows)
                by_column = effects[np.arange(rows), :, outputs]
            features = None
            if isinstance(state, LinearState) and first < model.features.width:
                features = _feature_effects(state, take(held, picks), outputs, first)
            for n in range(rows):
                run = slice(*features.starts[n : n + 2]) if features else slice(0)
                found = np.concatenate([by_column[n], features.values[run] if features else []])
                base = own[n] - found.sum() if by_feature else bases[outputs[n]]
                if not is_linear and schema.having(TEXT):  # a kernel has no weight for each word
                    found = np.append(found, own[n] - base - found.sum())
                reasons = []
                for at in _largest(found, count):
                    if at < len(cells):
                        name = f"{schema.title(columns[at])}={spelled_cell(schema, columns[at], cells[columns[at]][n])}"
                    elif features:
                        (name,) = model.features.names(schema, [int(features.indices[run][at - len(cells)])])
                    else:
                        name = " & ".join(schema.names(TEXT))
                    reasons.append((name, float(found[at])))
                rest = own[n] - base - sum(effect for _, effect in reasons)
                yield Explanation(classes[labels[n]], float(own[n]), float(base), reasons, float(rest))
            done += rows


def effects(model: Record) -> list[Effect]:
    """Of each column but text, the largest first. Each is varied over its training values, in made-up rows."""
    if model.profile is None:
        return []
    schema, found = model.schema, []
    rng = np.random.default_rng(0)
    others = {j: rng.choice(cells, _CURVE_ROWS) for j, cells in sorted(model.profile.cells.items())}
    for j, cells in model.profile.cells.items():
        values, counts = np.unique(cells, return_counts=True)
        if len(values) > 4 * _CURVE_POINTS and cells.dtype != object:  # even steps through the rows stand for the rest
            values, counts = np.unique(cells[len(cells) // 64 :: max(1, len(cells) // 32)], return_counts=True)
        varied = {other: np.tile(own, len(values)) for other, own in others.items()} | {
            j: np.repeat(values, _CURVE_ROWS)
        }
        scores = _scores(model, varied, len(values) * _CURVE_ROWS).reshape(len(values), _CURVE_ROWS, -1)
        changes = scores - np.average(scores, axis=0, weights=counts)
        size = float(np.sqrt(np.average((changes**2).mean(axis=(1, 2)), weights=counts)))
        if cells.dtype == object:
            shown = np.argsort(-counts, kind="stable")[:_CURVE_POINTS]
            names = [spelled_cell(schema, j, value) for value in values[shown]]
            found.append(Effect(schema.title(j), size, names, changes.mean(axis=1)[shown]))
        else:
            known = ~np.isnan(values)
            numbers = values[known].astype("datetime64[s]") if j in schema.having(TIME) else values[known]
            found.append(Effect(schema.title(j), size, numbers, changes.mean(axis=1)[known]))
    return sorted(found, key=lambda effect: -effect.size)
