"""The `fastperc` command. Each subcommand imports its heavy libraries only once it runs."""

import gc
import os
import signal
import sys
from contextlib import suppress

import click

from fastperc import __version__
from fastperc.cli import terminal
from fastperc.cli.cache import cache
from fastperc.cli.cv import cv
from fastperc.cli.evaluate import evaluate
from fastperc.cli.export import export
from fastperc.cli.inspect import inspect
from fastperc.cli.predict import predict
from fastperc.cli.train import train
from fastperc.errors import FastpercError

_CLOSED_PIPE = 141  # as shells report SIGPIPE


@click.group(
    commands=[train, predict, evaluate, inspect, export, cv, cache],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fastperc")
def main() -> None:
    """From a labelled table to a classifier, in one command.

    \b
    Examples:
      fastperc train train.csv test.csv
      fastperc train penguins.csv --label species -o model.npz
      fastperc predict model.npz new.csv
      fastperc eval model.npz test.csv
    """


def status_of(args: list[str]) -> int:
    """Run a command line, turn what goes wrong into one message, and return the exit status."""
    try:
        with terminal.attached():
            status = main.main(args, "fastperc", standalone_mode=False)
            sys.stdout.flush()
        return status or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        terminal.note("Interrupted.")
        return 128 + signal.SIGINT
    except (BrokenPipeError, SystemExit):  # click exits when the reader of a pipe has gone
        return _CLOSED_PIPE
    except FastpercError as error:
        terminal.note(f"Error: {error}")
    except MemoryError:
        terminal.note("Error: out of memory. A lower --memory streams more of the rows from disk.")
    except OSError as error:
        terminal.note(f"Error: {error.strerror or error}.")
    return 1


def run() -> None:
    # Importing Numba makes many objects and little garbage, and tearing them down takes longer than
    # most training does. So collect rarely, and leave without the teardown unless a cluster needs it.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here calls BLAS, whose idle threads spin
    status = status_of(sys.argv[1:])
    if "distributed" in sys.modules:
        sys.exit(status)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
