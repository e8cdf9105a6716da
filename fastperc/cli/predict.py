"""`fastperc predict`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from fastperc.cli import describe, options
from fastperc.cli.terminal import aside, counted, note
from fastperc.errors import plain
from fastperc.files import replacing
from fastperc.settings import Settings

if TYPE_CHECKING:
    from fastperc.data.dataset import Dataset
    from fastperc.model import Model


def model_and_rows(path: str, files: Sequence[str], labelled: bool, given: dict[str, Any]) -> tuple["Model", "Dataset"]:
    limits, source = Settings.of(**options.settings_from(given)), options.source_from(files, given)
    from fastperc.data.loading import Given, load_like, tell
    from fastperc.model import Model

    model = Model.load(path)
    if given.get("proba"):
        model.probabilities()  # refuses now, if it has none
    data = load_like(model.schema, Given(source), labelled, limits.memory, given.get("keep", ()), limits.threads)
    note(f"Read {describe.rows(data)}")
    return model, tell(data)


@click.command(cls=options.Command, short_help="Label new rows with a model.")
@click.argument("model_path", metavar="MODEL")
@click.argument("files", nargs=-1, required=True, metavar="DATA...")
@options.section(
    "Options",
    ("-o --output", "FILE", "Write a CSV with a header; - for stdout."),
    ("--keep", ["COLUMNS"], "Carry these columns, such as an ID, through to the output."),
    ("--scores", bool, "Add each class's score."),
    ("--proba", bool, "Add each class's probability (train with --calibrate)."),
    options.LABEL,
)
@options.reading
@options.resources
def predict(model_path: str, files: Sequence[str], **given: Any) -> None:
    """Print one label for each row of DATA, in order. DATA may have labels or not.

    \b
    Examples:
      fastperc predict model.npz new.csv
      fastperc predict model.npz test.csv --keep PassengerId -o submission.csv
    """
    output = given["output"]
    options.check_outputs(output, None, [model_path, *files])
    model, data = model_and_rows(model_path, files, False, given)
    to_file = output not in (None, "-")
    with replacing(output) if to_file else nullcontext(sys.stdout.buffer) as file:
        for text in _lines(model, data, given):
            with nullcontext() if to_file else aside():
                file.write(text)
    if to_file:
        note(f"Wrote {counted(data.count, 'prediction')} to {output}")


def _lines(model: "Model", data: "Dataset", given: dict[str, Any]) -> Iterator[bytes]:
    import numpy as np

    from fastperc.scoring import scored_data, winners

    names, start = model.schema.labels.names, 0
    results = scored_data(model.state, data, lambda scores, _: (winners(scores), scores), given["threads"])
    if not any(given[option] for option in ("output", "keep", "scores", "proba")):
        lines = np.array([plain(name).encode() + b"\n" for name in names], object)
        yield from (b"".join(lines[classes].tolist()) for classes, _ in results)
        return
    from fastperc.data.writing import csv_rows

    if given["output"]:
        columns = model.schema.columns
        label = model.schema.label_name if columns and columns.named and not model.schema.labels.is_binarised else None
        kept = data.tables[0].facts.kept_names
        header = [*kept, label if label and label not in kept else "prediction"]
        header += [f"score_{name}" for name in names[-model.state.outputs :]] * bool(given["scores"])
        header += [f"p_{name}" for name in names] * bool(given["proba"])
        yield csv_rows([[name] for name in header])
    for classes, scores in results:
        numbers = [scores] * bool(given["scores"]) + ([model.probabilities()(scores)] if given["proba"] else [])
        texts = [*data.kept(start, start + len(classes)), np.array(names, object)[classes].tolist()]
        yield csv_rows(texts, np.hstack(numbers) if numbers else None)
        start += len(classes)
