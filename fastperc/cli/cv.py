"""`fastperc cv`."""

from collections.abc import Sequence
from typing import Any

import click

from fastperc.cli import describe, options
from fastperc.cli.terminal import note, say, say_json
from fastperc.cli.train import save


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
    """Print the mean and spread of accuracy over stratified folds of DATA.

    \b
    Examples:
      fastperc cv penguins.csv --label species
      fastperc cv train.csv --grid margin=0,1,10 --grid scale=standard,common -o best.npz
    """
    options.check_outputs(given["output"], None, [*files, given["labels"]])
    grid, folds = dict(map(_axis, given["grid"])), given["folds"] or 5
    from fastperc.tables.inputs import Input
    from fastperc.tables.loading import load_training
    from fastperc.training.crossval import Search, candidates, grid_points, local_examples

    points = grid_points(options.settings_from(given), grid)
    loaded = load_training(Input(options.source_from(files, given)), points[0].settings)
    data = local_examples(loaded)
    note(f"Data      {describe.sources(loaded.summaries)}")
    note(f"Label     {describe.task(data.schema)}")
    if kinds := describe.columns(data.schema):
        note(f"Columns   {kinds}")
    note(f"Folds     {folds}, stratified (seed {points[0].settings.seed}), each with its own features and scaling")
    search = Search(data, [])
    for trial in candidates(data, points, folds):
        if given["as_json"]:
            say_json(event="trial", setting=trial.choice, mean=trial.mean, std=trial.spread, scores=trial.scores)
        else:
            if not search.trials:
                say("accuracy  std dev  setting")
            say(f"{trial.mean:8.2%}  {trial.spread:7.2%}  {_spelled(trial.choice)}")
        search.trials.append(trial)
    best = search.best
    if given["as_json"]:
        say_json(event="done", rows=data.count, folds=folds, best=best.choice, mean=best.mean, std=best.spread)
    elif len(points) > 1:
        say(f"Best: {_spelled(best.choice)} ({best.mean:.2%})")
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
