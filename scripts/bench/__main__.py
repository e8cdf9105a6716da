import os
import platform
import warnings
from importlib.metadata import version

import click

from scripts.bench import chart, cliffs, fast_paths, mnist, reading, shapes, slow, tables, text
from scripts.bench.harness import WORK

QUICK = [
    mnist.main,
    mnist.command,
    mnist.family,
    fast_paths.paths,
    reading.reading,
    reading.sparse,
    shapes.shapes,
    cliffs.cliffs,
]
SLOW = [
    mnist.models,
    slow.memory,
    slow.cluster,
    tables.tables,
    tables.one_row,
    tables.first_runs,
    tables.catboost,
    tables.ebm,
    tables.large,
    tables.keel,
    text.text,
    text.images,
    chart.chart,
]
GROUPS = {group.__name__: group for group in QUICK + SLOW}


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--full", is_flag=True, help="Add the slow groups.")
def main(groups: tuple[str, ...], full: bool) -> None:
    warnings.filterwarnings("ignore", module="sklearn")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
    WORK.mkdir(parents=True, exist_ok=True)
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("numba", "polars", "scikit-learn", "mlpack", "vowpalwabbit")
    )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {libraries}")
    for group in [GROUPS[name] for name in groups] or QUICK + SLOW * full:
        group()


if __name__ == "__main__":
    main()
