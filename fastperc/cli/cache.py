"""`fastperc cache`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fastperc.cli.terminal import say, say_table, size
from fastperc.errors import counted


@click.group(short_help="List or clear the .npy cache.")
def cache() -> None:
    """The .npy copies that make a second reading of a file instant. They are safe to delete.

    Each PATH is a data file, or a folder to search two levels down; by default, the current one.
    """


def _with_places(command: Any) -> Any:
    command = click.option("--cache-dir", metavar="DIR", help="Look only here.  [default: $FASTPERC_CACHE_DIR]")(
        command
    )
    return click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(exists=True, path_type=Path))(command)


@cache.command("list")
@_with_places
def list_entries(paths: Sequence[Path], cache_dir: str | None) -> None:
    """List the cached files."""
    from fastperc.tables.cache import search

    found = search(paths or [Path()], cache_dir)
    if found:
        say_table(
            ("source", "rows", "size"), [(entry.source, f"{entry.rows:,}", size(entry.size, "B")) for entry in found]
        )
    say(f"{counted(len(found), 'cached table')}, {size(sum(entry.size for entry in found), 'B')}")


@cache.command()
@_with_places
def clear(paths: Sequence[Path], cache_dir: str | None) -> None:
    """Delete the cached files."""
    from fastperc.tables.cache import remove, search

    found = search(paths or [Path()], cache_dir)
    for entry in found:
        remove(entry.path)
    gone = [entry for entry in found if not entry.path.exists()]
    say(f"Deleted {counted(len(gone), 'cached table')}, {size(sum(entry.size for entry in gone), 'B')}")
    if len(gone) < len(found):
        raise click.ClickException(f"{len(found) - len(gone)} could not be deleted. Check the folder's permissions.")
