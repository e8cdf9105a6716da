"""`fastperc predict`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from fastperc.base.files import replacing
from fastperc.cli import describe, options
from fastperc.cli.terminal import aside, note, stdout_bytes
from fastperc.errors import counted, plain
from fastperc.settings import Settings

if TYPE_CHECKING:
    from fastperc.base.arrays import Array
    from fastperc.features.dataset import Dataset
    from fastperc.model.model import Model
    from fastperc.model.reasons import Explanation


def model_and_rows(path: str, files: Sequence[str], labelled: bool, given: dict[str, Any]) -> tuple["Model", "Dataset"]:
    resources, source = Settings.of(**options.settings_from(given)), options.source_from(files, given)
    from fastperc.model.model import Model, later_rows
    from fastperc.tables.inputs import Input

    model = Model.load(path).with_cutoff(given["cutoff"])
    if given.get("proba") or given["cutoff"]:
        note(f"The label is {model.require_calibration().describe(model.schema.labels.names)}.")
    data = later_rows(model.schema, model.features, Input(source), labelled, resources, given.get("keep", ()))
    note(f"Read {describe.rows(data)}")
    return model, data


@click.command(cls=options.Command, short_help="Label new rows with a model.")
@click.argument("model_path", metavar="MODEL")
@click.argument("files", nargs=-1, required=True, metavar="DATA...")
@options.section(
    "Options",
    ("-o --output", "FILE", "Write a CSV, or .parquet, .xlsx, .tsv or .jsonl by the name; - for stdout."),
    ("--keep", ["COLUMNS"], "Carry these columns, such as an ID, through to the output; '*' for all."),
    ("--scores", bool, "Add each class's score."),
    ("--proba", bool, "Add each class's probability."),
    ("--explain", click.IntRange(1, 100), "Add the N columns, or words, that moved each row's score most."),
    options.CUTOFF,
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
    from fastperc.tables.writing import check_format, write_predictions

    path = None if output == "-" else output
    if path:
        check_format(path)
    model, data = model_and_rows(model_path, files, False, given)
    if not any(given[option] for option in ("output", "keep", "scores", "proba", "explain")):
        _print_labels(model, data)
        return
    with replacing(path) if path else stdout_bytes() as file:
        write_predictions(path, file, _header(model, data, given), _batches(model, data, given), header=bool(output))
    if path:
        note(f"Wrote {counted(data.count, 'prediction')} to {path}")


def _print_labels(model: "Model", data: "Dataset") -> None:
    import numpy as np

    from fastperc.model.scoring import scored_data, winners

    lines = np.array([plain(name).encode() + b"\n" for name in model.schema.labels.names], object)
    for classes in scored_data(model.scorer, data, lambda scores, _: winners(scores)):
        with aside(), stdout_bytes() as file:
            file.write(b"".join(lines[classes].tolist()))


def _header(model: "Model", data: "Dataset", given: dict[str, Any]) -> list[str]:
    schema, names = model.schema, model.schema.labels.names
    kept = list(data.examples.tables[0].kept)
    label = schema.label_name if schema.columns and schema.columns.named and not schema.labels.is_binarised else None
    header = [*kept, label if label and label not in kept else "prediction"]
    reasons = range(1, (given["explain"] or 0) + 1)
    header += [f"reason_{n}" for n in reasons]
    if reasons:
        header += [*(f"effect_{n}" for n in reasons), "effect_others", "base", "score"]
    if given["scores"]:
        header += [f"score_{name}" for name in names[-model.state.outputs :]]
    if given["proba"]:
        header += [f"p_{name}" for name in names]
    return header


def _batches(
    model: "Model", data: "Dataset", given: dict[str, Any]
) -> Iterator[tuple[list[list[str]], "Array | None"]]:
    import numpy as np

    from fastperc.model.reasons import explanations
    from fastperc.model.scoring import scored_data, winners

    names = np.array(model.schema.labels.names, object)
    reasons = explanations(model, data, given["explain"])
    start = 0
    for scores in scored_data(model.scorer, data, lambda scores, _: scores):
        numbers = [scores] if given["scores"] else []
        if given["proba"]:
            numbers.append(model.require_calibration().probabilities(scores))
        texts = [*data.examples.kept(start, start + len(scores)), names[winners(scores)].tolist()]
        if given["explain"]:
            named, effects = _reason_columns(list(islice(reasons, len(scores))), given["explain"])
            texts += named
            numbers.insert(0, effects)
        with aside():
            yield texts, np.hstack(numbers) if numbers else None
        start += len(scores)


def _reason_columns(rows: list["Explanation"], count: int) -> tuple[list[list[str]], "Array"]:
    import numpy as np

    padded = [row.reasons + [("", 0.0)] * (count - len(row.reasons)) for row in rows]
    numbers = [
        [*(effect for _, effect in own), row.rest, row.base, row.score] for row, own in zip(rows, padded, strict=True)
    ]
    return [[own[n][0] for own in padded] for n in range(count)], np.array(numbers).reshape(len(rows), count + 3)
