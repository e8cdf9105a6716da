"""`fastperc inspect`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from fastperc.cli import describe, options, reporting
from fastperc.cli.terminal import note, say, say_json, say_table
from fastperc.errors import counted

if TYPE_CHECKING:
    from fastperc.model.model import Model

_MOST_COLUMNS = 40


@click.command(cls=options.Command, short_help="Show what a model has learned.")
@click.argument("model_path", metavar="MODEL")
@options.section(
    "Options",
    ("--top", click.IntRange(1), "Features to list for each class.  [default: 5]"),
    options.PLOT,
    options.JSON,
)
def inspect(model_path: str, top: int | None, plot: str | None, as_json: bool) -> None:
    """Print a model's settings, its columns, and the strongest features of each class.

    \b
    Example:
      fastperc inspect model.npz --top 10 --plot weights.png
    """
    options.check_outputs(None, plot, [model_path])
    from fastperc.model.model import Model

    model = Model.load(model_path)
    state, names = model.state, model.schema.labels.names
    learned: dict[str, Any] = {
        key: dict(zip(names, found.tolist(), strict=True)) for key, found in state.summary().items()
    }
    learned = learned or {"strongest": dict(zip(names[-state.outputs :], model.strongest(top or 5), strict=True))}
    importances = model.importances()
    if as_json:
        say_json(
            event="model",
            settings=vars(model.settings),
            classes=model.classes.tolist(),
            features=model.features.width,
            scale=state.scaling.kind,
            epoch=model.epoch,
            schema=asdict(model.schema),
            history=[vars(epoch) for epoch in model.history],
            **reporting.trial_fields(model),
            importances=importances,
            **learned,
        )
    else:
        _print(model, learned, importances)
    if plot:
        from fastperc import plots

        plots.draw(plot, model, weights=True)
        note(f"Drew {plot}")


def _print(model: "Model", learned: dict[str, Any], importances: dict[str, float]) -> None:
    schema, last = model.schema, model.history[-1]
    say(f"Method    {describe.method(model.settings, model.state)}")
    changed = [f"{name.replace('_', '-')}={value}" for name, value in model.settings.changed().items()]
    say(f"Settings  {', '.join(changed) or 'the defaults'}")
    kept = f"; epoch {model.epoch} is kept" if model.epoch != last.epoch else ""
    say(f"Trained   {counted(last.epoch, 'epoch')} on {counted(last.rows, 'row')}{kept}")
    say(f"Label     {describe.task(schema)}")
    say(f"Features  {model.features.width:,}; scaling: {model.state.scaling.describe()}")
    if model.calibration is not None:
        say(f"Predicts  {model.calibration.describe(schema.labels.names)}")
    if model.trial is not None:
        for line in reporting.trial_lines(model.trial, model.settings.metric):
            say(line)
    if estimate := reporting.estimate_line(model):
        say(estimate)
    if schema.columns is not None:
        say()
        _print_columns(model, importances)
    say()
    if "support_rows" in learned:
        say_table(("class", "support rows"), [(name, f"{count:,}") for name, count in learned["support_rows"].items()])
        return
    say("The strongest features, by their weight after scaling (+ speaks for the class):")
    rows = [
        ("" if n else name, feature, f"{weight:+.4g}")
        for name, features in learned["strongest"].items()
        for n, (feature, weight) in enumerate(features)
    ]
    say_table(("class", "feature", "weight"), rows, left=(0, 1))


def _print_columns(model: "Model", importances: dict[str, float]) -> None:
    """Those that move the scores most come first."""
    schema = model.schema
    assert schema.columns is not None
    names, roles, details = schema.columns.names, schema.columns.roles, model.features.describe(schema)
    sizes = {j: importances[schema.title(j)] for j in schema.columns.features if schema.title(j) in importances}
    order = sorted(range(len(names)), key=lambda j: (roles[j] != "text", -sizes.get(j, -1)))
    if len(names) > _MOST_COLUMNS and not sizes:
        order = [j for j in order if roles[j] != "number"]
    rows = [
        (names[j], roles[j], f"{sizes[j]:.3g}" if j in sizes else "", details.get(j, "")) for j in order[:_MOST_COLUMNS]
    ]
    if len(rows) < len(names):
        rows.append((f"and {counted(len(names) - len(rows), 'column')} more", "", "", ""))
    if sizes:
        say("The columns, by how much each moves the scores (their standard deviation as it alone varies):")
    say_table(("column", "role", "effect" if sizes else "", ""), rows, left=(0, 1, 3))
