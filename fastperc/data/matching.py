"""Finding the training columns in a table, whether it is the training table or a later one."""

from dataclasses import dataclass, field

from fastperc.data.cells import MISSING, value_of
from fastperc.data.columns import (
    CATEGORY,
    LABEL,
    NUMBER,
    WEIGHT,
    Columns,
    Request,
    Sample,
    choose_end,
    column_names,
    counted,
    find,
    find_all,
    folded,
    given_label,
)
from fastperc.data.source import Source
from fastperc.errors import DataError, listed, quoted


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


def plan_for(header: list[str] | None, sample: Sample, source: Source, request: Request) -> Plan:
    """Find the training columns in a table: by name where both have names, else by position."""
    names, known = column_names(header, len(sample)), request.columns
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
            if request.classes and given_label(names, source) is None:
                for place in (at[j] for j in known.having(LABEL) if j in at):
                    _check_label_place(place, sample, request, known.named != (header is not None))
        label, weight = (next((at.get(j) for j in known.having(role) if j in wanted), None) for role in (LABEL, WEIGHT))
        if request.label and not known.having(LABEL):  # the training labels came apart from their frame
            label = given_label(names, source)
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
            f"it lacks the training column{'s' * (len(absent) > 1)} {listed(absent)}. "
            f"It has {listed(names, 12)}; see also --no-header."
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
        moved = given_label(names, source)
        if moved is not None:
            layout = [j for j in layout if j != label]
            layout.insert(moved, label)
    return {j: place for place, j in enumerate(layout)}


def _check_label_place(place: int, sample: Sample, request: Request, laid_out_anew: bool) -> None:
    """Position alone put the label here. Stop if the values say otherwise, since all features would shift."""
    classes = set(map(value_of, request.classes))
    own, other = (
        {value_of(cell) for cell in sample[j] if cell not in MISSING} for j in (place, -1 if not place else 0)
    )
    # One class all along is normal in a sorted file, and two classes could be any flag.
    fits_better = len(own & classes) < 2 and other <= classes and len(other) > (1 if laid_out_anew else 2)
    if fits_better or (not request.label and len(own - classes) > len(own & classes)):
        raise DataError(
            f"by its width it has labels, and training had them in column {place}, but that holds "
            f"{listed(sorted(set(sample[place])), 3)}. Give their position with --label, or add a header."
        )


def _bare_plan(names: list[str], sample: Sample, source: Source, request: Request) -> Plan:
    """For a model that was trained on a matrix, and so knows only its width."""
    every = list(range(len(names)))
    assert request.width is not None
    if len(names) == request.width:
        return Plan(names, every)
    if len(names) != request.width + 1:
        raise _width_error(len(names), request.width)
    label = given_label(names, source)
    if label is None:
        label = choose_end({j: counted(sample[j]) for j in (0, len(names) - 1)}, names)
    return Plan(names, [j for j in every if j != label], label=label if request.label else None)


def _width_error(found: int, features: int) -> DataError:
    return DataError(f"it has {found:,} columns, but the model takes {features:,}, or {features + 1:,} with the label.")
