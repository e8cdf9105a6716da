"""The part that each column plays: guessed from a training table, then matched in every later one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fastperc import limits
from fastperc.data.cells import MISSING, NUMBER_LIKE
from fastperc.data.labels import POSSIBLE, likeness
from fastperc.data.source import Source
from fastperc.errors import DataError, listed, quoted

ROLES = NUMBER, CATEGORY, LABEL, WEIGHT, IGNORED = "number", "category", "label", "weight", "ignored"
LABEL_NAMES = ("label", "class", "target", "y")
_INDEX_NAME = re.compile(r"(?i:id|index|unnamed: \d+|__index_level_\d+__|row.?(?:id|num|number|names?))")
_ID_NAME = re.compile(r"(?i:.*[ _.-]id|id[ _.-].*|)|.*[a-z]I[Dd]")

Sample = Sequence[Sequence[str]]  # the first cells of each column


@dataclass(frozen=True)
class Columns:
    names: list[str]
    roles: list[str]
    named: bool  # if not, the names are the positions
    rival: int | None = None  # where the label is a guess: the column at the table's other end

    def having(self, *roles: str) -> list[int]:
        return [j for j, role in enumerate(self.roles) if role in roles]


class Request(NamedTuple):
    """What a reader is asked for. A table's cache entry depends on all of it."""

    columns: Columns | None = None  # of the training table, once they are known
    width: int | None = None  # of the training rows, once it is known, if they were a bare matrix
    label: str | None = "text"  # how to read the label: "text", "number", or not at all
    training: bool = True
    keep: Sequence[str] = ()
    classes: Sequence[str] = ()  # the labels that training saw, if these rows are to be predicted


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find(given: str | int, names: Sequence[str], option: str) -> int:
    """The position of a column given by its name or, failing that, its position."""
    if isinstance(given, str):
        for found in (
            [j for j, name in enumerate(names) if name == given],
            [j for j, name in enumerate(names) if folded(name) == folded(given)],
        ):
            if len(found) > 1:
                raise DataError(
                    f"columns {found[0]} and {found[1]} are both {quoted(given)}. Give {option} a position."
                )
            if found:
                return found[0]
    if re.fullmatch(r"-?[0-9]{1,9}", str(given)) and -len(names) <= int(given) < len(names):
        return int(given) % len(names)
    raise DataError(f"{option} {quoted(given)} is none of the {len(names):,} columns: {listed(list(names), 20)}.")


def find_all(given: Sequence[str | int], names: Sequence[str], option: str) -> list[int]:
    parts = [[one] if isinstance(one, int) or one in names else one.split(",") for one in given]
    return [find(one, names, option) for some in parts for one in some]


def is_numeric(cells: Sequence[str]) -> bool:
    """Whether a column is meant to hold numbers. A stray word does not make it text: that is an error."""
    with suppress(ValueError):
        if list(map(float, cells)):  # the usual case, quickly
            return True
    present = [cell for cell in cells if cell not in MISSING]
    words = Counter(cell for cell in present if not NUMBER_LIKE.fullmatch(cell))
    strays = sum(words.values())
    few = is_spoiled(set(present)) or strays <= len(present) / 2
    if not few or (len(words) > 10 and strays > len(present) / 10):
        return False
    # Grades such as 0, 1, 2, 3+ are categories, and the odd one is a regular member.
    grades = len(set(present)) <= 10 and any(count >= max(5, len(present) / 20) for count in words.values())
    return not grades


def is_spoiled(values: Collection[str]) -> bool:
    """Whether these distinct values are numbers, but for a word or two such as "unknown"."""
    words = list(islice((value for value in values if value and not NUMBER_LIKE.fullmatch(value)), 3))
    return 0 < len(words) <= 2 and len(values) > 2 * len(words) + 1


def _is_identifier(name: str | None, cells: Sequence[str], first: bool) -> bool:
    if name is not None and _INDEX_NAME.fullmatch(name):
        return True
    if name is not None and _ID_NAME.fullmatch(name) and (name or first):
        return len(set(cells)) > 0.9 * len(cells) or not name
    return first and len(cells) >= 8 and is_count(cells)


def is_count(cells: Sequence[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    return cells[0] in ("0", "1") and all(cell == str(n) for n, cell in enumerate(cells, int(cells[0])))


def counted(cells: Sequence[str]) -> Counter[str]:
    return Counter("" if cell in MISSING else cell for cell in cells)


def guess_columns(
    header: list[str] | None, sample: Sample, source: Source, labelled: bool, notes: list[str]
) -> Columns:
    """The columns of a training table. A guessed label stands only until `choose_end` has seen all rows."""
    names = column_names(header, len(sample))
    roles = dict.fromkeys(find_all(source.categorical, names, "--categorical"), CATEGORY)
    roles |= dict.fromkeys(find_all(source.numeric, names, "--numeric"), NUMBER)
    roles |= dict.fromkeys(find_all(source.ignore, names, "--ignore"), IGNORED)
    if source.weight is not None:
        roles[find(source.weight, names, "--weight")] = WEIGHT
    label = None if source.label is None else find(source.label, names, "--label")
    if label is not None and roles.get(label) in (IGNORED, WEIGHT):
        raise DataError(f"column {quoted(names[label])} cannot be both the label and {roles[label]}.")
    for j, cells in enumerate(sample):
        name = None if header is None else header[j]
        if j not in roles and j != label and _is_identifier(name, cells, j == 0):
            roles[j] = IGNORED
            notes.append(f"Column {quoted(names[j])} is left out: it is a row index or an ID (--numeric keeps it).")
    free = [j for j in range(len(names)) if roles.get(j) not in (IGNORED, WEIGHT)]
    if len(free) < 1 + labelled:
        usable = listed([names[j] for j in free]) or "none"
        raise DataError(
            f"training needs a label and a feature, but the usable columns are: {usable}. {' '.join(notes)}".strip()
        )
    rival = None
    if label is None and labelled:
        label = _label_by_name(names, free)
        if label is None:
            label, rival = sorted((free[0], free[-1]), key=lambda j: -likeness(counted(sample[j])))
    if label is not None:
        roles[label] = LABEL
    for j in free:
        if j in roles:
            continue
        roles[j] = NUMBER if is_numeric(sample[j]) else CATEGORY
        present = [cell for cell in sample[j] if cell not in MISSING] if roles[j] == CATEGORY else []
        if len(set(present)) > max(1000, 0.99 * len(present)) and j != rival:
            roles[j] = IGNORED
            notes.append(unique_text_note(names[j]))
    return Columns(names, [roles[j] for j in range(len(names))], header is not None, rival)


def unique_text_note(name: str) -> str:
    return f"Column {quoted(name)} is left out: its text is nearly unique (--categorical keeps it)."


def column_names(header: list[str] | None, width: int) -> list[str]:
    limits.check(width, limits.COLUMNS, "columns")
    return [name or str(j) for j, name in enumerate(header or [""] * width)]


def _label_by_name(names: Sequence[str], among: Sequence[int]) -> int | None:
    found = [j for j in among if folded(names[j]) in LABEL_NAMES]
    if len(found) > 1 and "x" in map(folded, names):  # beside x, y is a coordinate
        found = [j for j in found if folded(names[j]) != "y"]
    if len(found) > 1:
        raise DataError(f"any of {listed([names[j] for j in found])} could be the label. Name it with --label.")
    return found[0] if found else None


def given_label(names: Sequence[str], source: Source) -> int | None:
    return _label_by_name(names, range(len(names))) if source.label is None else find(source.label, names, "--label")


def choose_end(ends: Mapping[int, Mapping[str, int]], names: Sequence[str]) -> int:
    """Which end of a table is the label, from the counts of their values."""
    (worse, _), (better, label) = sorted((likeness(counts), j) for j, counts in ends.items())
    both = " and ".join(f"column {quoted(names[j])}" for j in sorted(ends))
    if better < POSSIBLE:
        raise DataError(
            f"no label found: {both} are each constant, continuous or nearly all distinct. "
            "Name the label with --label; --threshold makes two classes of a number."
        )
    if worse == better:
        raise DataError(f"{both}, the first and the last, both look like classes. Name the label with --label.")
    return label
