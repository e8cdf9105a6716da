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


@click.command("eval", cls=options.Command, short_help="Measure a model on labelled rows.")
@click.argument("model_path", metavar="MODEL")
@click.argument("files", nargs=-1, required=True, metavar="DATA...")
@options.section("Options", options.LABEL, options.LABELS, options.PLOT, options.JSON)
@options.reading
@options.resources
def evaluate(model_path: str, files: Sequence[str], **given: Any) -> None:
    """Print accuracy, precision, recall and F1 by class, and the confusion matrix.

    \b
    Example:
      fastperc eval model.npz test.csv --plot confusion.png
    """
    options.check_outputs(None, given["plot"], [model_path, *files, given["labels"]])
    model, data = model_and_rows(model_path, files, True, given)
    from fastperc.base.parts import Local
    from fastperc.model import metrics

    report = metrics.report(model.scorer, Local([data]), model.schema.labels.names)
    if given["as_json"]:
        per_class = {name: getattr(report, name).tolist() for name in ("precision", "recall", "f1", "support")}
        totals = {"rows": report.rows, "accuracy": report.accuracy, "baseline": report.baseline}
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
    if given["plot"]:
        from fastperc import plots

        plots.draw(given["plot"], model, report=(report, counted(report.rows, "row")))
        note(f"Drew {given['plot']}")


def _print(report: "Report") -> None:
    names, errors = report.classes, report.errors
    say(f"Accuracy  {report.accuracy:.2%} ({counted(errors, 'error')} in {counted(report.rows, 'row')})")
    say(f"Baseline  {report.baseline:.2%} (always answering {names[report.support.argmax()]})")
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
