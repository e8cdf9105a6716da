"""fastText's lines of `__label__x some words`, as the columns `label` and `text`."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from fastperc.errors import DataError, listed
from fastperc.tables.readers.plan import Batch, Job, Opened, Request, plan_for
from fastperc.tables.readers.series import spelled_series
from fastperc.tables.readers.streams import Chunk, Text
from fastperc.tables.table import TEXT, Format, Layout

_NAMES = ["label", "text"]
_LABEL = r"(?:^|\s)__label__(\S+)"


def is_fasttext(chunk: Chunk, request: Request) -> bool:
    """A model of such a file also takes bare lines of text, as fastText does."""
    lines = [line for line in chunk.data[: 1 << 16].decode(errors="ignore").split("\n")[:50] if line.strip()]
    labelled = [line for line in lines if re.search(_LABEL, line) and len(line.split()) > 1]
    if 2 * len(labelled) >= len(lines) > 0 and not all(re.match(r"__label__[^\s,]*,", line) for line in labelled):
        return True
    known = request.known
    if known is None or known.names != _NAMES or known.roles[1] != TEXT or request.labelled or not lines:
        return False
    has_header = "text" in [cell.strip('" ').lower() for cell in re.split("[,;|\t]", lines[0])]
    return not has_header and not all(re.match(r'(?:[^\s,;|]+|"[^"]*")(?:\t|[,;|]\S)', line) for line in lines)


def open_fasttext(text: Text, job: Job) -> Opened:
    layout = Layout("fastText", list(_NAMES), named=True, unit="line", typed=False)
    plan = plan_for(layout, job.source, job.request)
    plan.formats.setdefault(1, Format(TEXT))

    def batches() -> Iterator[Batch]:
        for chunk in chain([text.first], text.rest):
            lines = pl.Series(chunk.text().split("\n"), dtype=pl.String).str.strip_chars()
            numbers = (lines != "").arg_true().to_numpy().astype(np.int64) + chunk.line
            lines = lines.filter(lines != "")
            several = (lines.str.count_matches(_LABEL) > 1).arg_true()
            if len(several) and job.request.labelled:
                labels = listed(re.findall(_LABEL, lines[several[0]]))
                raise DataError(f"line {numbers[several[0]]:,} has several labels ({labels}). Keep one for each line.")
            columns = lines.str.extract(_LABEL), lines.str.replace_all(_LABEL, "").str.strip_chars()
            yield Batch(np.zeros((len(lines), 0), np.uint8), numbers, dict(enumerate(map(spelled_series, columns))))

    return Opened(layout, plan, batches())
