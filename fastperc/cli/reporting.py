"""What `fastperc train` prints: before the first epoch, after each, and at the end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, NamedTuple

from fastperc.base.parts import Local, only
from fastperc.cli import describe
from fastperc.cli.terminal import duration, note, say, say_json, say_table, size
from fastperc.errors import counted, listed
from fastperc.settings import METRICS

if TYPE_CHECKING:
    from fastperc.model.metrics import HardRow, Report
    from fastperc.model.model import Model
    from fastperc.model.record import Epoch, Trial
    from fastperc.training.run import Figures, Run

_ACCURACIES = {"train_accuracy": "training", "validation_accuracy": "validation", "test_accuracy": "test"}


class Judged(NamedTuple):
    report: Report
    rows: str  # what to call them


def introduce(run: Run) -> None:
    start, settings = run.setup.start, run.settings
    note(f"Train     {describe.sources(run.sources, only(run.setup.whole))}")
    if run.setup.held_out is not None:
        note(f"Validate  {run.setup.held_out.count:,} of those, held out")
    elif run.validation is not None:
        note(f"Validate  {describe.rows(run.validation)}")
    if run.test is not None:
        note(f"Test      {describe.rows(run.test)}")
    note(f"Label     {describe.task(start.schema)}")
    if kinds := describe.columns(start.schema):
        note(f"Columns   {kinds}")
    if start.trial is not None and not run.history:
        for line in trial_lines(start.trial, settings.metric):
            note(line)
    note(f"Features  {start.features.width:,}; scaling: {run.state.scaling.describe()}")
    after = f" after {run.history[-1].epoch}" if run.history else ""
    note(f"Method    {describe.method(settings, run.state)}, {counted(settings.epochs, 'epoch')}{after}")


def trial_lines(trial: Trial, metric: str) -> list[str]:
    """What it chose, and the figures that it chose by."""
    width = max(len(entrant.title) for entrant in trial.entrants)
    chosen = next(entrant for entrant in trial.entrants if entrant.name == trial.chosen)
    lines = [f"Trial     chose {chosen.title}, on {counted(trial.held_out, 'held-out training row')}:"]
    for entrant in trial.entrants:
        figures = f"log loss {entrant.log_loss:.4f}, accuracy {entrant.accuracy:.2%}"
        if entrant.metric is not None:
            figures = f"{METRICS[metric].title} {entrant.metric:{METRICS[metric].form}}, {figures}"
        lines.append(f"            {entrant.title:{width}}  {figures}, after {counted(entrant.epochs, 'epoch')}")
    return lines


def estimate_line(model: Model) -> str | None:
    if model.trial is None or model.estimated_accuracy is None:
        return None
    rows = counted(model.trial.held_out, "row")
    return f"Estimated accuracy on new rows {model.estimated_accuracy:.1%}, from the {rows} that the trial held out"


def trial_fields(model: Model) -> dict[str, object]:
    """For JSON."""
    trial = model.trial and {
        "chosen": model.trial.chosen,
        "epochs": model.trial.epochs,
        "held_out_rows": model.trial.held_out,
        "candidates": [asdict(entrant) for entrant in model.trial.entrants],
    }
    return {"trial": trial, "estimated_accuracy": model.estimated_accuracy}


def report_epoch(epoch: Epoch, metric: str, is_first: bool, as_json: bool) -> None:
    if as_json:
        say_json(event="epoch", **vars(epoch))
        return
    cells = {"epoch": f"{epoch.epoch:5}", "mistakes": f"{epoch.mistakes:10,}"}
    if epoch.support is not None:
        cells["support"] = f"{epoch.support:8,}"
    for key, name in _ACCURACIES.items():
        if (accuracy := getattr(epoch, key)) is not None:
            cells[f"{name} accuracy"] = f"{accuracy:.2%}"
    if epoch.metric is not None:
        cells[f"{METRICS[metric].title:>8}"] = f"{epoch.metric:{METRICS[metric].form}}"
    cells |= {"time": f"{duration(epoch.seconds):>9}", "rows/s": f"{size(epoch.samples_per_second):>7}"}
    if is_first:
        say("  ".join(name.rjust(len(cell)) for name, cell in cells.items()))
    say("  ".join(cell.rjust(len(name)) for name, cell in cells.items()))


def conclude(
    run: Run, model: Model, judged: Judged, epochs: Sequence[Epoch], setup: float, hardest: int | None, as_json: bool
) -> None:
    """`epochs` are those of this run, and `setup` the seconds before them."""
    from fastperc.model import metrics

    seconds = sum(epoch.seconds for epoch in epochs)
    speed = sum(epoch.rows for epoch in epochs) / max(seconds, 1e-9)
    data = only(run.setup.whole)
    hard_rows = metrics.hardest(model.scorer, data, hardest) if hardest and data else []
    figures = run.final_figures(model)
    if run.ending:
        note(f"Stopped after epoch {model.history[-1].epoch}: {run.ending}.")
    if model.calibration is not None and (model.settings.calibrate or model.settings.class_weight):
        note(f"The model predicts {model.calibration.describe(model.schema.labels.names)}.")
    report, rows = judged
    if not as_json:
        say(_accuracies(run, model, figures))
        auc = "" if report.auc is None else f"; AUC {report.auc:.4f}"
        say(f"Baseline {report.baseline:.2%} on the {rows} (always answering {report.commonest}){auc}")
        if run.test is None and (estimate := estimate_line(model)):
            say(estimate)
        say(f"Trained in {duration(seconds)} ({size(speed)} rows/s), after {duration(setup)} to start and load")
        _list_hardest(hard_rows, model)
    for advice in _advice(model, report, rows):
        note(f"Note: {advice}")
    if not as_json:
        return
    for row in hard_rows:
        say_json(event="hard_row", **row._asdict())
    say_json(
        event="done",
        train_rows=epochs[-1].rows,
        validation_rows=run.validation and run.validation.count,
        test_rows=run.test and run.test.count,
        features=model.features.width,
        classes=model.classes.tolist(),
        scale=model.state.scaling.kind,
        cache=run.sources[0].cache,
        epochs=model.history[-1].epoch,
        kept_epoch=model.epoch,
        stopped=run.ending,
        **figures._asdict(),
        baseline=report.baseline,
        auc=report.auc,
        **trial_fields(model),
        load_seconds=setup,
        train_seconds=seconds,
        samples_per_second=speed,
    )


def judge(run: Run, model: Model) -> Judged:
    """The report on the rows that the summary leads with. Only two classes are ranked."""
    from fastperc.model.metrics import report

    data = run.test or run.validation
    name = "test rows" if run.test else "validation rows" if run.validation else "training rows"
    classes = model.schema.labels.names
    rows = Local([data]) if data else run.setup.training
    is_binary = len(classes) == 2
    return Judged(report(model.scorer, rows, classes, model.calibration if is_binary else None, is_binary), name)


def _advice(model: Model, report: Report, rows: str) -> Iterator[str]:
    is_missed = (report.support > 0) & (report.answers == 0)
    if is_missed.any():
        never = listed([name for name, missed in zip(report.classes, is_missed, strict=True) if missed])
        cutoff = ", or a lower --cutoff when predicting" if model.calibration and len(report.classes) == 2 else ""
        is_rare = report.support[is_missed].min() < 0.8 * report.support.max()
        remedy = f" Try --class-weight balanced{cutoff}." if is_rare else ""
        yield f"On the {rows}, the model never predicts {never}.{remedy}"
    shape, settings = model.schema.picture_shape(), model.settings
    if shape and settings.features == "plain" and not settings.classic and len(shape) <= 3:
        yield "These rows look like images, on which --features image is far more accurate."


def _accuracies(run: Run, model: Model, figures: Figures) -> str:
    measured = [(name, getattr(figures, key)) for key, name in reversed(_ACCURACIES.items())]
    parts = [f"{name} accuracy {accuracy:.2%}" for name, accuracy in measured if accuracy is not None]
    if run.test is not None and figures.test_errors is not None:
        parts[0] += f" ({counted(figures.test_errors, 'error')} in {counted(run.test.count, 'row')})"
    if model.settings.keep_best:
        parts.append(f"at epoch {model.epoch}, the best on the {'validation' if run.validation else 'training'} rows")
    return ", ".join(parts).capitalize()


def _list_hardest(rows: Sequence[HardRow], model: Model) -> None:
    if rows:
        names = dict(zip(model.classes.tolist(), model.schema.labels.names, strict=True))
        say()
        say("The training rows that the model gets most wrong (a margin under 0 is an error):")
        cells = [
            (f"{row.file}:{row.line}", names[row.label], names[row.predicted], f"{row.margin:.4g}") for row in rows
        ]
        say_table(("file:line", "label", "predicted", "margin"), cells, left=(0, 1, 2))


def plot(path: str, model: Model, judged: Judged) -> None:
    from fastperc import plots

    plots.draw(path, model, curves=True, report=judged, weights=True)
    note(f"Drew {path}")
