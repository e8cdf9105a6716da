"""`fastperc eval`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from fastperc.cli import options
from fastperc.cli.predict import model_and_rows
from fastperc.cli.terminal import note, say, say_json_rows, say_table
from fastperc.errors import counted

if TYPE_CHECKING:
    from fastperc.model.metrics import Report

_MOST_IN_MATRIX = 30
_TOTALS = ("rows", "accuracy", "baseline", "balanced_accuracy", "auc", "average_precision", "log_loss")
_RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)  # that the table of cut-offs aims at


@click.command("eval", cls=options.Command, short_help="Measure a model on labelled rows.")
@click.argument("model_path", metavar="MODEL")
@click.argument("files", nargs=-1, required=True, metavar="DATA...")
@options.section("Options", options.CUTOFF, options.LABEL, options.LABELS, options.PLOT, options.JSON)
@options.reading
@options.resources
def evaluate(model_path: str, files: Sequence[str], **given: Any) -> None:
    """Print accuracy, AUC and log loss, precision, recall and F1 by class, and the confusion matrix.

    For two classes it also lists precision and recall by cut-off.

    \b
    Example:
      fastperc eval model.npz test.csv --plot confusion.png
    """
    options.check_outputs(None, given["plot"], [model_path, *files, given["labels"]])
    model, data = model_and_rows(model_path, files, True, given)
    from fastperc.base.parts import Local

    report = model.report_on(Local([data]))
    if given["as_json"]:
        per_class = {name: getattr(report, name).tolist() for name in ("precision", "recall", "f1", "support")}
        totals = {name: getattr(report, name) for name in _TOTALS}
        say_json_rows(
            "confusion",
            (report.confusion_row(k).tolist() for k in range(len(report.classes))),
            event="eval",
            **totals,
            unseen=int(report.unseen.sum()),
            classes=model.classes.tolist(),
            **per_class,
        )
    else:
        _print(report)
        _print_cutoffs(report)
    if given["plot"]:
        from fastperc import plots

        plots.draw(given["plot"], model, report=(report, counted(report.rows, "row")))
        note(f"Drew {given['plot']}")


def _print(report: "Report") -> None:
    names, errors = report.classes, report.errors
    say(f"Accuracy  {report.accuracy:.2%} ({counted(errors, 'error')} in {counted(report.rows, 'row')})")
    say(f"Baseline  {report.baseline:.2%} (always answering {report.commonest})")
    say(f"Balanced  {report.balanced_accuracy:.2%} (the mean recall of the classes)")
    if report.auc is not None:
        say(f"AUC       {report.auc:.4f}; average precision {report.average_precision:.4f}")
    if report.log_loss is not None:
        say(f"Log loss  {report.log_loss:.4f}")
    say()
    columns = zip(names, report.precision, report.recall, report.f1, report.support, strict=True)
    rows = [(name, *(f"{share:.2%}" for share in shares), f"{count:,}") for name, *shares, count in columns]
    say_table(("class", "precision", "recall", "F1", "rows"), rows)
    say()
    if len(names) <= _MOST_IN_MATRIX:
        matrix = [(name, *row) for name, row in zip(names, report.confusion.tolist(), strict=True)]
        unseen = [("(unseen)", *report.unseen)] if report.unseen.any() else []
        say_table(("true \\ predicted", *names), matrix + unseen)
        return
    found = zip(report.counts, report.true, report.predicted, strict=True)
    pairs = [(count, true, predicted) for count, true, predicted in found if true not in (predicted, -1)]
    say("The commonest confusions (--json has the whole matrix):")
    worst = sorted(pairs, key=lambda pair: -pair[0])[:20]
    say_table(("true", "predicted", "rows"), [(names[i], names[j], f"{count:,}") for count, i, j in worst], left=(0, 1))


def _print_cutoffs(report: "Report") -> None:
    if len(report.classes) != 2 or not report.curves:
        return
    (curve,) = report.curves
    has_probabilities = report.log_loss is not None
    found = [float(curve.cutoffs[(curve.recall >= recall).argmax()]) for recall in _RECALLS]
    # Each is rounded first, so that giving it to --cutoff leads to the figures beside it.
    cutoffs = (
        {min(float(f"{cutoff:.2g}"), 0.999) for cutoff in [*found, 0.5]} - {0} if has_probabilities else {*found, 0}
    )
    rows = []
    for cutoff in sorted(cutoffs, reverse=True):
        count, precision, recall = curve.at(cutoff)
        rows.append((f"{cutoff:.4g}", f"{count:,}", f"{precision:.2%}" if count else "", f"{recall:.2%}"))
    say()
    by = "its probability (see --cutoff)" if has_probabilities else "its score (--calibrate gives probabilities)"
    say(f"Predicting {report.classes[1]} by {by}:")
    say_table(("cut-off", "rows", "precision", "recall"), rows, left=())
