"""Data sets and settings in words."""

from collections import Counter
from typing import Any

from fastperc.cli.terminal import counted, size, some
from fastperc.settings import Settings

_CACHE = {"hit": "cache hit", "miss": "cache miss", "off": "not cached", "unwritable": "cache not writable"}


def rows(data: Any) -> str:
    tables = data.tables
    name = tables[0].name + (f" and {len(tables) - 1:,} more" if len(tables) > 1 else "")
    states = Counter(_CACHE[table.cache] for table in tables)
    cache = ", ".join(state if len(states) == 1 else f"{count} {state}" for state, count in states.items())
    streamed = "" if getattr(data, "resident", True) else f"; {size(data.nbytes, 'B')} streamed in blocks"
    return f"{name}: {counted(data.total, 'row')} ({tables[0].facts.form}; {cache}{streamed})"


def task(schema: Any) -> str:
    labels, name = schema.labels, schema.label_name
    column = "" if name is None else f"column {name}: "
    if labels.threshold is not None:
        return f"{column}2 classes, over {labels.threshold:g} (1) against the rest (-1)"
    if labels.positive is not None:
        return f"{column}2 classes, {some(labels.positive)} (1) against the rest (-1)"
    return f"{column}{counted(len(labels.names), 'class')} ({some(labels.names)})"


def method(settings: Settings, state: Any) -> str:
    name = {"pa1": "passive-aggressive (PA-I)", "pa2": "passive-aggressive (PA-II)"}.get(settings.rule, "perceptron")
    parts = [f"{'averaged ' * settings.average}{f'{settings.kernel} kernel ' * bool(settings.kernel)}{name}"]
    parts += [f"gamma {state.gamma:.4g}"] if settings.kernel in ("rbf", "poly") else []
    parts += [f"degree {settings.degree}"] * (settings.kernel == "poly")
    parts += ["one class against the rest"] * (settings.multiclass == "ovr" and state.outputs > 1)
    parts += [f"margin {margin:g}"] if (margin := settings.margin_for(state.scaling.kind)) else []
    parts += [f"{settings.penalty} penalty {settings.alpha:g}"] * bool(settings.penalty)
    parts += ["class weights"] * bool(settings.class_weight) + ["no intercept"] * (not settings.intercept)
    parts += [f"shuffled (seed {settings.seed})" if settings.shuffle else "in file order"]
    return ", ".join(parts)
