"""Timing contenders side by side, and printing the result as Markdown."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "bench"
FASTPERC = [str(Path(sys.executable).with_name("fastperc"))]
# A contender runs three times unless that takes very long, and more often while that is quick.
_SECONDS_FOR_THREE, _SECONDS_FOR_MORE = 15, 2
_SECONDS_PER_TURN = 0.3

Contender = Callable[[], Any]


class Measured(NamedTuple):
    seconds: float
    result: Any


def race(contenders: Mapping[str, Contender], turns: int = 7) -> dict[str, Measured]:
    """Median times. The contenders take turns, so that a slow spell of the machine hits them alike.

    A quick one runs many times a turn: OpenBLAS's threads spin for a while after a call, and would
    otherwise hold a core against whoever comes next.
    """
    taken: dict[str, list[float]] = {name: [] for name in contenders}
    results = {}
    for turn in range(turns):
        for name, run in contenders.items():
            if sum(taken[name]) > (_SECONDS_FOR_THREE if turn < 3 else _SECONDS_FOR_MORE):
                continue
            until = time.perf_counter() + _SECONDS_PER_TURN
            while (began := time.perf_counter()) < until:
                results[name] = run()
                seconds = time.perf_counter() - began
                taken[name].append(results[name].seconds if isinstance(results[name], Finished) else seconds)
    return {name: Measured(statistics.median(taken[name]), results[name]) for name in contenders}


def clock(seconds: float) -> str:
    return (
        f"{seconds:.3g} s"
        if seconds >= 1
        else f"{seconds * 1e3:.3g} ms"
        if seconds >= 1e-3
        else f"{seconds * 1e6:.0f} µs"
    )


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 3 else 1}f}x"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    columns = columns or ("Job", "fastperc", "Peer", "Peer's time", "Ratio")
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def compare(
    job: str,
    ours: Contender,
    peers: Mapping[str, Contender],
    accuracy: Callable[[Any], float | None] | None = None,
    fastest: bool = False,
) -> dict[str, Measured]:
    """Print one line for each peer, or for the `fastest`. Ours is run once first, to compile it."""
    ours()
    found = race({"fastperc": ours, **peers})

    def cell(name: str) -> str:
        seconds, result = found[name]
        share = accuracy(result) if accuracy and result is not None else None
        return clock(seconds) + ("" if share is None else f" ({share:.2%})")

    names = [min(peers, key=lambda name: found[name].seconds)] if fastest else list(peers)
    for n, name in enumerate(names):
        ratio = found[name].seconds / found["fastperc"].seconds
        row("" if n else job, "" if n else cell("fastperc"), name, cell(name), times(ratio))
    return found


class Finished(NamedTuple):
    seconds: float
    peak: float  # resident megabytes
    out: str

    @property
    def last(self) -> dict[str, Any]:
        return json.loads(self.out.splitlines()[-1])


# A child's peak memory starts from its parent's, so a small launcher stands in between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
run = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if run.returncode:
    sys.exit(run.stderr)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - began, peak / 1e6, run.stdout[-20000:]]))
"""


def process(*command: object, **options: Any) -> Finished:
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    return Finished(
        *json.loads(subprocess.run(launcher, stdout=subprocess.PIPE, check=True, cwd=ROOT, **options).stdout)
    )


def fastperc(*args: object, **options: Any) -> Finished:
    return process(*FASTPERC, *args, **options)


def python(code: str, *args: object) -> Finished:
    return process(sys.executable, "-c", code, *args)
