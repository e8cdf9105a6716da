"""`fastperc cv`."""

from collections.abc import Sequence
from typing import Any

import click

from fastperc.base.parts import local_part
from fastperc.cli import describe, options
from fastperc.cli.terminal import note, say, say_json
from fastperc.cli.train import save
from fastperc.settings import METRICS

_NO_GAIN = 0.95  # of the baseline's errors


@click.command(cls=options.Command, short_help="Cross-validate one setting, or a grid.")
@click.argument("files", nargs=-1, required=True, metavar="DATA...")
@options.section(
    "Options",
    ("--folds", click.IntRange(2), "[default: 5]"),
    ("--grid", ["NAME=A,B"], "Try each of these values of a setting. Repeat it for more settings."),
    ("-o --output", "FILE", "Train the best setting on all rows, and save it here."),
    options.JSON,
)
@options.training
def cv(files: Sequence[str], **given: Any) -> None:
    """Print the mean and spread of accuracy, or of --metric, over stratified folds of DATA.

    \b
    Examples:
      fastperc cv penguins.csv --label species
      fastperc cv train.csv --grid margin=0,1,10 --grid scale=standard,common -o best.npz
    """
    options.check_outputs(given["output"], None, [*files, given["labels"]])
    grid, folds = dict(map(_axis, given["grid"])), given["folds"] or 5
    from fastperc.tables.inputs import Input
    from fastperc.tables.loading import load_training
    from fastperc.training.crossval import Search, candidates, grid_points

    points = grid_points(options.settings_from(given), grid)
    loaded = load_training(Input(options.source_from(files, given)), points[0].settings)
    data = local_part(loaded.examples)
    note(f"Data      {describe.sources(loaded.summaries)}")
    note(f"Label     {describe.task(data.schema)}")
    if kinds := describe.columns(data.schema):
        note(f"Columns   {kinds}")
    note(f"Folds     {folds}, stratified (seed {points[0].settings.seed}), each with its own features and scaling")
    search = Search(data, [])
    metric = METRICS[points[0].settings.metric]
    for trial in candidates(data, points, folds):
        if given["as_json"]:
            say_json(event="trial", setting=trial.choice, mean=trial.mean, std=trial.spread, scores=trial.scores)
        else:
            if not search.trials:
                say(f"{metric.title:>8}  std dev  setting")
            mean = f"{trial.mean:{max(8, len(metric.title))}{metric.form}}"
            say(f"{mean}  {trial.spread:7{metric.form}}  {_spelled(trial.choice)}")
        search.trials.append(trial)
    best = search.best
    counts = data.class_counts()
    baseline = float(counts.max() / counts.sum())
    if given["as_json"]:
        say_json(
            event="done",
            rows=data.count,
            folds=folds,
            metric=best.settings.metric,
            baseline=baseline,
            best=best.choice,
            mean=best.mean,
            std=best.spread,
        )
    elif best.settings.metric == "accuracy":
        note(f"Baseline  {baseline:.2%} (always answering {data.schema.labels.names[counts.argmax()]})")
    if best.settings.metric == "accuracy" and 1 - best.mean > _NO_GAIN * (1 - baseline):
        note("Note: No setting does much better than the baseline. If a class is rare, try --metric auc or balanced.")
    if len(points) > 1 and not given["as_json"]:
        say(f"Best: {_spelled(best.choice)} ({best.mean:{metric.form}})")
    if given["output"]:
        save(search.refit(), given["output"])


def _axis(text: str) -> tuple[str, list[Any]]:
    """NAME=A,B, with each value read as the option of that name would read it."""
    name, _, values = text.partition("=")
    param = next((param for param in cv.params if param.name == name.strip(" -").replace("-", "_")), None)
    if param is None or not values:
        raise click.BadParameter(
            f"{text!r} is not a setting and its values, such as margin=0,1,10.", param_hint="--grid"
        )
    unset = [] if param.name == "scale" else ["none"]
    return str(param.name), [
        None if value in unset else param.type.convert(value, param, None) for value in values.split(",")
    ]


def _spelled(choice: dict[str, Any]) -> str:
    return (
        " ".join(
            f"{name}={f'{value:g}' if isinstance(value, float) else str(value).lower()}"
            for name, value in choice.items()
        )
        or "as given"
    )
