"""`fastperc train`."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING, Any

import click

from fastperc.cli import describe, options
from fastperc.cli.terminal import counted, duration, note, say, say_json, say_table, size
from fastperc.errors import SettingsError

if TYPE_CHECKING:
    from fastperc.model import Model
    from fastperc.record import Epoch
    from fastperc.run import Run

_ACCURACIES = {"train_accuracy": "training", "validation_accuracy": "validation", "test_accuracy": "test"}


@click.command(cls=options.Command, short_help="Train on a labelled table.")
@click.argument("files", nargs=-1, required=True, metavar="TRAIN [TEST]")
@options.section(
    "Options",
    ("-o --output", "FILE", "Save the model here."),
    ("--resume", "MODEL", "Go on from this model, for --epochs more."),
    ("--test", "FILE", "The test file; all other files are then for training."),
    ("--no-test", bool, "All files are for training."),
    ("--test-labels", "FILE", "The labels of IDX or .npy test features."),
    ("--validation", "FILE", "Your own validation rows, in place of --holdout."),
    ("--hardest", click.IntRange(1), "List this many training rows that the model gets most wrong."),
    options.PLOT,
    options.JSON,
)
@options.training
@options.section(
    "Cluster (needs the 'dask' extra)",
    ("--scheduler", "ADDRESS", "Train on this Dask cluster, one shard per training file."),
    ("--workers", click.IntRange(1), "Train on a new local cluster of so many processes."),
)
def train(files: Sequence[str], **given: Any) -> int:
    """Train on TRAIN, and report accuracy on TEST after each epoch.

    A file is CSV or other delimited text, LIBSVM, Parquet, .npy, .npz or IDX, gzipped or not. It
    may also be a quoted glob, or - for standard input.

    \b
    Examples:
      fastperc train data/mnist_train.csv data/mnist_test.csv
      fastperc train data/mnist_train.csv data/mnist_test.csv --classic --threshold 4
      fastperc train data/mnist_train.csv data/mnist_test.csv --kernel rbf
      fastperc train penguins.csv --label species --holdout 0.2 -o model.npz
      fastperc train 'parts/*.csv' test.csv --memory 500MB
    """
    began, (training, test) = time.perf_counter(), _train_and_test(files, given)
    source, output = options.source_from(training, given), given["output"]
    inputs = [*training, test, given["validation"], given["labels"], given["test_labels"]]
    if inputs.count("-") > 1 or output == "-":
        raise click.UsageError("- stands for standard input, and for one file only.")
    options.check_outputs(output, None, inputs)  # it may replace the model that is resumed
    options.check_outputs(None, given["plot"], [*inputs, output, given["resume"]])
    options.preload()
    from fastperc.trainer import Trainer

    with ExitStack() as stack:
        client = _client(given, stack)
        run = Trainer(**options.settings_from(given)).start(
            source,
            test=test and source.alike(test, given["test_labels"]),
            validation=given["validation"],
            resume=given["resume"],
            train_accuracy=not (test or given["validation"]),
            client=client,
        )
        stack.callback(run.close)
        loaded, first = time.perf_counter(), len(run.history)
        _introduce(run)
        try:
            for epoch in run:
                _report(epoch, epoch.epoch == first + 1, given["as_json"])
        except KeyboardInterrupt:
            if output and len(run.history) > first:
                _rescue(run.model(), output)
            raise
        model = run.model()
        if output:
            save(model, output)
        _conclude(run, model, given, first, loaded - began)
    return 0


def _train_and_test(files: Sequence[str], given: dict[str, Any]) -> tuple[Sequence[str], str | None]:
    if given["test"] or given["no_test"]:
        return files, given["test"]
    if len(files) > 2:
        raise click.UsageError(
            f"{len(files)} files were given. Quote the glob, as in 'parts/*.csv', or add --test FILE or --no-test."
        )
    return files[:1], files[1] if len(files) == 2 else None


def _client(given: dict[str, Any], stack: ExitStack) -> Any:
    if given["scheduler"] and given["workers"]:
        raise click.UsageError("Give --scheduler for a cluster that exists, or --workers for a new one; not both.")
    if not (given["scheduler"] or given["workers"]):
        return None
    if given["hardest"]:
        raise SettingsError("--hardest cannot be distributed. Drop it, or train on one machine.")
    from fastperc.shards import connected

    return stack.enter_context(connected(given["scheduler"], given["workers"]))


def save(model: "Model", path: str) -> None:
    model.save(path)
    note(f"Saved the model to {path}")


def _rescue(model: "Model", path: str) -> None:
    """Save the finished epochs, but never in place of an earlier model."""
    stem, suffix = os.path.splitext(path)
    names = (f"{stem}.interrupted{n if n > 1 else ''}{suffix}" if n else path for n in count())
    free = next(name for name in names if not os.path.lexists(name))
    model.save(free)
    note(f"Saved {counted(len(model.history), 'epoch')} to {free}. To go on, add: --resume {free}")


def _introduce(run: "Run") -> None:
    schema, settings, done = run.data.schema, run.settings, len(run.history)
    note(f"Train     {describe.rows(run.all_rows)}")
    if run.validation is not None:
        own = run.validation.tables is not run.all_rows.tables
        note(f"Validate  {describe.rows(run.validation) if own else f'{run.validation.count:,} of those, held out'}")
    if run.test is not None:
        note(f"Test      {describe.rows(run.test)}")
    note(f"Label     {describe.task(schema)}")
    note(f"Features  {schema.width:,}; scaling: {run.state.scaling.describe()}")
    epochs = counted(settings.epochs, "epoch") + f" after {done}" * bool(done)
    note(f"Method    {describe.method(settings, run.state)}, {epochs}")


def _report(epoch: "Epoch", first: bool, as_json: bool) -> None:
    if as_json:
        say_json(event="epoch", **vars(epoch))
        return
    cells = {"epoch": f"{epoch.epoch:5}", "mistakes": f"{epoch.mistakes:10,}"}
    if epoch.support is not None:
        cells["support"] = f"{epoch.support:8,}"
    cells |= {
        f"{name} accuracy": f"{value:.2%}"
        for key, name in _ACCURACIES.items()
        if (value := getattr(epoch, key)) is not None
    }
    cells |= {"time": f"{duration(epoch.seconds):>9}", "rows/s": f"{size(epoch.samples_per_second):>7}"}
    if first:
        say("  ".join(name.rjust(len(cell)) for name, cell in cells.items()))
    say("  ".join(cell.rjust(len(name)) for name, cell in cells.items()))


def _conclude(run: "Run", model: "Model", given: dict[str, Any], first: int, setup: float) -> None:
    kept, epochs = model.history[model.epoch - 1], model.history[first:]
    seconds = sum(epoch.seconds for epoch in epochs)
    speed = sum(epoch.rows for epoch in epochs) / max(seconds, 1e-9)
    hardest = model.hardest(run.all_rows, count=given["hardest"]) if given["hardest"] else []
    if run.ending:
        note(f"Stopped after epoch {len(model.history)}: {run.ending}.")
    if given["as_json"]:
        for row in hardest:
            say_json(event="hard_row", **row._asdict())
        say_json(
            event="done",
            train_rows=run.data.count,
            validation_rows=run.validation and run.validation.count,
            test_rows=run.test and run.test.count,
            features=model.schema.width,
            classes=model.classes.tolist(),
            scale=model.state.scaling.kind,
            cache=run.data.tables[0].cache,
            epochs=len(model.history),
            kept_epoch=model.epoch,
            stopped=run.ending,
            **run.final_figures(),
            load_seconds=setup,
            train_seconds=seconds,
            samples_per_second=speed,
        )
    else:
        figures = run.final_figures()
        found = [
            f"{name} accuracy {figures[key]:.2%}"
            for key, name in reversed(_ACCURACIES.items())
            if figures[key] is not None
        ]
        found[0] += (
            f" ({counted(figures['test_errors'], 'error')} in {counted(run.test.count, 'row')})" if run.test else ""
        )
        chosen = f", at epoch {kept.epoch}, the best on the {'validation' if run.validation else 'training'} rows"
        say(f"{', '.join(found).capitalize()}{chosen * model.settings.keep_best}")
        say(f"Trained in {duration(seconds)} ({size(speed)} rows/s), after {duration(setup)} to start and load")
        _list_hardest(hardest, model)
    if given["plot"]:
        _plot(given["plot"], run, model)


def _list_hardest(rows: Sequence[Any], model: "Model") -> None:
    if rows:
        names = dict(zip(model.classes.tolist(), model.schema.labels.names, strict=True))
        say()
        say("The training rows that the model gets most wrong (a margin under 0 is an error):")
        cells = [
            (f"{row.file}:{row.line}", names[row.label], names[row.predicted], f"{row.margin:.4g}") for row in rows
        ]
        say_table(("file:line", "label", "predicted", "margin"), cells, left=(0, 1, 2))


def _plot(path: str, run: "Run", model: "Model") -> None:
    from fastperc import metrics, plots

    sets = {"test rows": run.test, "validation rows": run.validation, "training rows": run.data}
    name = next(name for name, data in sets.items() if data is not None)
    plots.draw(path, model, True, (metrics.report(model.state, sets[name], model.settings.threads), name), True)
    note(f"Drew {path}")
