"""`fastperc train`."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING, Any

import click

from fastperc.cli import options, reporting
from fastperc.cli.terminal import note
from fastperc.errors import SettingsError, counted

if TYPE_CHECKING:
    from distributed import Client

    from fastperc.model.model import Model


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

    A file is CSV or other delimited text, a workbook, Parquet, JSON, ARFF, LIBSVM, fastText, .npy,
    .npz or IDX, compressed or not. It may also be a quoted glob, or - for standard input.

    \b
    Examples:
      fastperc train data/mnist_train.csv data/mnist_test.csv
      fastperc train data/mnist_train.csv data/mnist_test.csv --classic --threshold 4
      fastperc train data/mnist_train.csv data/mnist_test.csv --kernel rbf
      fastperc train penguins.csv --label species --holdout 0.2 -o model.npz
      fastperc train 'parts/*.csv' test.csv --memory 500MB
    """
    began = click.get_current_context().meta[options.BEGAN]
    training, test = _train_and_test(files, given)
    source = options.source_from(training, given)
    output = given["output"]
    inputs = [*training, test, given["validation"], given["labels"], given["test_labels"]]
    if inputs.count("-") > 1 or output == "-":
        raise click.UsageError("- stands for standard input, and for one file only.")
    options.check_outputs(output, None, inputs)  # it may replace the model that is resumed
    options.check_outputs(None, given["plot"], [*inputs, output, given["resume"]])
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
        loaded = time.perf_counter()
        first = len(run.history)
        reporting.introduce(run)
        try:
            for epoch in run:
                reporting.report_epoch(epoch, run.settings.metric, len(run.history) == first + 1, given["as_json"])
        except KeyboardInterrupt:
            if output and len(run.history) > first:
                _rescue(run.model(), output)
            raise
        model = run.model()
        if output:
            save(model, output)
        judged = reporting.judge(run, model)
        reporting.conclude(
            run, model, judged, model.history[first:], loaded - began, given["hardest"], given["as_json"]
        )
        if given["plot"]:
            reporting.plot(given["plot"], model, judged)
    return 0


def _train_and_test(files: Sequence[str], given: dict[str, Any]) -> tuple[Sequence[str], str | None]:
    if given["test"] or given["no_test"]:
        return files, given["test"]
    if len(files) > 2:
        raise click.UsageError(
            f"{len(files)} files were given. Quote the glob, as in 'parts/*.csv', or add --test FILE or --no-test."
        )
    return files[:1], files[1] if len(files) == 2 else None


def _client(given: dict[str, Any], stack: ExitStack) -> "Client | None":
    if given["scheduler"] and given["workers"]:
        raise click.UsageError("Give --scheduler for a cluster that exists, or --workers for a new one; not both.")
    if not (given["scheduler"] or given["workers"]):
        return None
    if given["hardest"]:
        raise SettingsError("--hardest cannot be distributed. Drop it, or train on one machine.")
    from fastperc.cluster.client import connected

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
    note(f"Saved {counted(model.history[-1].epoch, 'epoch')} to {free}. To go on, add: --resume {free}")
