"""`fastperc export`."""

import click

from fastperc.cli import options
from fastperc.cli.terminal import note


@click.command(cls=options.Command, short_help="Write a model as ONNX.")
@click.argument("model_path", metavar="MODEL")
@options.section("Options", ("-o --output", "FILE", "Write it here.  [required]"), options.CUTOFF)
def export(model_path: str, output: str | None, cutoff: float | None) -> None:
    """Write MODEL as ONNX, so that a server needs neither fastperc nor Python (needs the 'onnx' extra).

    \b
    Example:
      fastperc export model.npz -o model.onnx
    """
    if output in (None, "-"):
        raise click.UsageError("Name the file to write, as in -o model.onnx.")
    options.check_outputs(output, None, [model_path])
    from fastperc.model.model import Model

    Model.load(model_path).export(str(output), cutoff)
    note(f"Exported the model to {output}")
