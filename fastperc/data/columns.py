"""The part that each column plays: guessed from a training table, then matched in every later one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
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


@dataclass
class Plan:
    """Where the wanted columns stand in one table."""

    names: list[str]
    numbers: list[int]
    texts: list[int] = field(default_factory=list)
    label: int | None = None
    weight: int | None = None
    rival: int | None = None
    keep: list[int] = field(default_factory=list)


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
    if strays > len(present) / 2 or (len(words) > 10 and strays > len(present) / 10):
        return False
    # Grades such as 0, 1, 2, 3+ are categories, and the odd one is a regular member.
    grades = len(set(present)) <= 10 and any(count >= max(5, len(present) / 20) for count in words.values())
    return not grades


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
    names = _names(header, len(sample))
    roles = dict.fromkeys(find_all(source.categorical, names, "--categorical"), CATEGORY)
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
            notes.append(f"Column {quoted(names[j])} is left out: it is a row index or an ID.")
    free = [j for j in range(len(names)) if roles.get(j) not in (IGNORED, WEIGHT)]
    if len(free) < 1 + labelled:
        usable = listed([names[j] for j in free]) or "none"
        raise DataError(f"training needs a label and a feature, but the usable columns are: {usable}.")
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


def _names(header: list[str] | None, width: int) -> list[str]:
    limits.check(width, limits.COLUMNS, "columns")
    return [name or str(j) for j, name in enumerate(header or [""] * width)]


def _label_by_name(names: Sequence[str], among: Sequence[int]) -> int | None:
    found = [j for j in among if folded(names[j]) in LABEL_NAMES]
    if len(found) > 1 and "x" in map(folded, names):  # beside x, y is a coordinate
        found = [j for j in found if folded(names[j]) != "y"]
    if len(found) > 1:
        raise DataError(f"any of {listed([names[j] for j in found])} could be the label. Name it with --label.")
    return found[0] if found else None


def _given_label(names: Sequence[str], source: Source) -> int | None:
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


def plan_for(header: list[str] | None, sample: Sample, source: Source, request: Request) -> Plan:
    """Find the training columns in a table: by name where both have names, else by position."""
    names, known = _names(header, len(sample)), request.columns
    keep = find_all(request.keep, names, "--keep")
    if known is None:
        plan = _bare_plan(names, sample, source, request)
    else:
        wanted = known.having(NUMBER, CATEGORY)
        wanted += known.having(LABEL) if request.label else []
        wanted += known.having(WEIGHT) if request.training else []
        if header is not None and known.named:
            at = _by_name(names, known, wanted, source)
        else:
            at = _by_position(names, known, source)
        label, weight = (next((at.get(j) for j in known.having(role) if j in wanted), None) for role in (LABEL, WEIGHT))
        if request.label and not known.having(LABEL):  # the training labels came apart from their frame
            label = _given_label(names, source)
        rival = at[known.rival] if known.rival is not None and request.training else None
        plan = Plan(
            names, [at[j] for j in known.having(NUMBER)], [at[j] for j in known.having(CATEGORY)], label, weight, rival
        )
    if request.label and plan.label is None:
        raise DataError(f"labels are needed here, but none of its {len(names):,} columns is the label. See --label.")
    plan.keep = keep
    return plan


def _by_name(names: list[str], known: Columns, wanted: list[int], source: Source) -> dict[int, int]:
    if names == known.names and source.label is None:
        return {j: j for j in wanted}
    places: dict[tuple[bool, str], list[int]] = {}
    for j, name in enumerate(names):
        places.setdefault((True, name), []).append(j)
        places.setdefault((False, folded(name)), []).append(j)
    at, absent = {}, []
    for j in wanted:
        name = known.names[j]
        found = places.get((True, name)) or places.get((False, folded(name)), [])
        if known.roles[j] == LABEL and source.label is not None and not found:
            found = [find(source.label, names, "--label")]
        if len(found) > 1:
            if names != known.names:
                raise DataError(f"columns {found[0]} and {found[1]} are both named {quoted(name)}. Rename one.")
            found = [j]
        if found and found[0] not in at:
            at[found[0]] = j
        else:
            absent.append(name)
    if absent:
        raise DataError(
            f"it lacks the training column{'s' * (len(absent) > 1)} {listed(absent)}. It has {listed(names, 12)}."
        )
    return {j: place for place, j in at.items()}


def _by_position(names: list[str], known: Columns, source: Source) -> dict[int, int]:
    features, label = known.having(NUMBER, CATEGORY), next(iter(known.having(LABEL)), -1)
    every = list(range(len(known.names)))
    layouts = [every, [j for j in every if j != label], known.having(NUMBER, CATEGORY, LABEL), features]
    layout = next((layout for layout in layouts if len(layout) == len(names)), None)
    if layout is None:
        raise _width_error(len(names), len(layouts[1]))
    if label in layout:
        moved = _given_label(names, source)
        if moved is not None:
            layout = [j for j in layout if j != label]
            layout.insert(moved, label)
    return {j: place for place, j in enumerate(layout)}


def _bare_plan(names: list[str], sample: Sample, source: Source, request: Request) -> Plan:
    """For a model that was trained on a matrix, and so knows only its width."""
    every = list(range(len(names)))
    assert request.width is not None
    if len(names) == request.width:
        return Plan(names, every)
    if len(names) != request.width + 1:
        raise _width_error(len(names), request.width)
    label = _given_label(names, source)
    if label is None:
        label = choose_end({j: counted(sample[j]) for j in (0, len(names) - 1)}, names)
    return Plan(names, [j for j in every if j != label], label=label if request.label else None)


def _width_error(found: int, features: int) -> DataError:
    return DataError(f"it has {found:,} columns, but the model takes {features:,}, or {features + 1:,} with the label.")
