"""The options that several commands share."""

import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from fastperc.base.files import check_output
from fastperc.settings import CHOICES, Settings
from fastperc.tables.source import Source

Decorator = Callable[[Any], Any]
BEGAN = "fastperc.began"  # in the context's `meta`: when the command began, before the heavy imports


class Command(click.Command):
    """A command that works with models. Its help lists its options in sections."""

    def invoke(self, ctx: click.Context) -> object:
        ctx.meta[BEGAN] = time.perf_counter()
        from fastperc.kernels.jit import skip_extensions

        skip_extensions()
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(getattr(param, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


class _Option(click.Option):
    def __init__(self, *args: Any, section: str, **options: Any) -> None:
        super().__init__(*args, **options)
        self.section = section


def section(title: str, *options: tuple[str, Any, str]) -> Decorator:
    """Each option is (its flags, its kind, its help). The kind is a type, a metavar, a list of one, or `bool`."""

    def decorate(command: Any) -> Any:
        for flags, kind, text in reversed(options):
            if kind is bool:
                form: dict[str, Any] = {"is_flag": True, "default": None}
            elif isinstance(kind, list):
                form = {"multiple": True, "metavar": kind[0]}
            elif isinstance(kind, str):
                form = {"metavar": kind}
            else:
                named = {} if isinstance(kind, click.Choice) else {"metavar": "X" if kind is float else "N"}
                form = {"type": kind, **named}
            command = click.option(*flags.split(), cls=_Option, section=title, help=text, **form)(command)
        return command

    return decorate


def _choice(name: str) -> click.Choice[str]:
    return click.Choice(CHOICES[name])


JSON = ("--json as_json", bool, "Print JSON Lines on stdout, and nothing else there.")
PLOT = ("--plot", "FILE", "Draw it as a .png, .svg or .pdf (needs the 'plot' extra).")
CUTOFF = ("--cutoff", float, "Predict the second of two classes from this probability on.")
LABEL = ("--label", "COLUMN", "The label, by name or position (0 is the first, -1 the last).")
LABELS = ("--labels", "FILE", "The labels of IDX or .npy features.")

columns = section(
    "Columns",
    LABEL,
    LABELS,
    ("--ignore", ["COLUMNS"], "Leave these out."),
    ("--categorical", ["COLUMNS"], "One-hot encode these, even if they hold numbers."),
    ("--numeric", ["COLUMNS"], "Use these as numbers, even if they look like an ID."),
    ("--time", ["COLUMNS"], "Use these as dates or times."),
    ("--text", ["COLUMNS"], "Use the words of these."),
    ("--weight", "COLUMN", "Weigh each row by this."),
    ("--threshold", float, "Two classes: labels over X against the rest."),
    ("--positive", "A,B", "Two classes: these labels against the rest."),
)
reading = section(
    "Reading (guessed unless given)",
    ("--header/--no-header", bool, "Whether the first row names the columns."),
    ("--separator", "CHAR", "One character, 'tab', or 'space' for any run of white space."),
    ("--decimal", "CHAR", "The decimal mark: . or ,"),
    ("--skip-rows", int, "Lines to skip at the top of each file."),
    ("--time-format", "PATTERN", "How dates are written, such as %d/%m/%Y."),
    ("--missing", "A,B", "The cells that stand for a gap, in place of NA, ? and the like."),
    ("--skip-unlabelled", bool, "Leave out rows that have no label."),
    ("--sheet", "NAME", "The sheet of a workbook, or the file in a zip archive."),
    ("--first-index", click.IntRange(0, 1), "What a LIBSVM file counts from, for a model of a matrix."),
    ("--encoding", "NAME", "Such as cp1252 or utf-16.  [default: UTF-8]"),
)
resources = section(
    "Resources",
    ("--memory", "SIZE", "Stream rows from disk beyond this, such as 500MB.  [default: half of what there is]"),
    ("--threads", int, "[default: all cores]"),
    ("--no-cache", bool, "Neither read nor write the .npy cache."),
    ("--cache-dir", "DIR", "[default: $FASTPERC_CACHE_DIR, or .fastperc_cache beside each file]"),
)
learning = section(
    "Learning",
    ("--classic", bool, "The textbook algorithm: file order, last weights, one common scale."),
    ("--features", _choice("features"), "What to make of the columns.  [default: auto]"),
    ("--shape", "HxW", "Of each image, such as 28x28 or 32x32x3, where the file does not tell."),
    ("--epochs", int, "[default: 30; 10 with an rbf or poly kernel]"),
    ("--lr", float, "The step size; for pa1 and pa2, the aggressiveness C.  [default: 1]"),
    ("--seed", int, "For shuffling and splitting.  [default: 0]"),
    ("--shuffle/--no-shuffle", bool, "[default: shuffle]"),
    ("--average/--no-average", bool, "Use the mean of the weights over training.  [default: average]"),
    ("--scale", _choice("scale"), "By column, by one factor, or not at all.  [default: auto]"),
    ("--rule", _choice("rule"), "pa1 and pa2 are passive-aggressive.  [default: perceptron]"),
    (
        "--margin",
        float,
        "Also learn from right answers that lead by at most this.  "
        "[default: 1 for pa1, pa2, rbf and poly; else 10 with standard scaling; else 0]",
    ),
    ("--multiclass", _choice("multiclass"), "One joint model, or each class against the rest.  [default: joint]"),
    ("--penalty", _choice("penalty"), "[default: none]"),
    ("--alpha", float, "The penalty's strength.  [default: 0.0001]"),
    ("--l1-ratio", float, "The share of L1 in elasticnet.  [default: 0.15]"),
    ("--class-weight", "WEIGHTS", "'balanced', or as in spam=5,ham=1."),
    ("--intercept/--no-intercept", bool, "[default: intercept]"),
)
kernel = section(
    "Kernel perceptron",
    ("--kernel", _choice("kernel"), "Learn a curved boundary from support rows."),
    ("--gamma", float, "For the scaled features.  [default: from their spread]"),
    ("--degree", int, "Of the poly kernel.  [default: 4]"),
    ("--budget", int, "The most support rows to keep.  [default: 20000]"),
)
stopping = section(
    "Validation",
    ("--holdout", float, "Set this fraction of each class aside as validation rows."),
    ("--metric", _choice("metric"), "What cv, --patience, --keep-best and the trial go by.  [default: accuracy]"),
    ("--patience", int, "Stop after N epochs with no gain on the validation rows; keep the best."),
    ("--tol", float, "The least gain that counts. Without validation rows, in training loss."),
    ("--keep-best/--keep-last", bool, "Keep the epoch that does best on the validation rows, or the last."),
    ("--calibrate", bool, "Fit probabilities on the validation rows (by default, 10% held out)."),
)


def training(command: Any) -> Any:
    """The options of every command that trains."""
    for options in reversed([columns, learning, kernel, stopping, reading, resources]):
        command = options(command)
    return command


def source_from(paths: Sequence[str], options: dict[str, Any]) -> Source:
    given = {field.name: options.get(field.name) for field in fields(Source)}
    return Source(list(paths), cache=not options["no_cache"], **{k: v for k, v in given.items() if v is not None})


def settings_from(options: dict[str, Any]) -> dict[str, Any]:
    return {field.name: options[field.name] for field in fields(Settings) if options.get(field.name) is not None}


def check_outputs(output: str | None, plot: str | None, inputs: Sequence[str | None]) -> None:
    """Refuse a path that could not be written, or would replace an input, before any work."""
    import glob

    taken = [name for pattern in inputs if pattern for name in [pattern, *glob.glob(pattern)]]
    if output not in (None, "-"):
        check_output(str(output), taken)
    if plot:
        from fastperc import plots

        plots.check_path(plot)
        check_output(plot, [*taken, *filter(None, [output])])
