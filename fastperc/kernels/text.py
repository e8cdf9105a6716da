"""From UTF-8 to terms, and from terms to sparse rows.

Folded text is lower-cased, with one space between tokens. Every term is a slice of it, whose spaces tell its kind:
" word ", " two words ", or a character gram such as " wor", "ord ". A term is known by a 64-bit hash of that slice.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.simd import prefetch
from fastperc.kernels.state import u64

# Numba's `int` keeps an unsigned type, whose sums with signed numbers could become floats.
_signed = cast(Callable[[object], int], np.int64)

# A character table holds `kind << KIND_SHIFT | folded code point`, or 0 where it is not filled in yet.
SPACE, LETTER, SINGLE = 1, 2, 3  # a token is a run of letters, or one single character
KIND_SHIFT = 24
GRAM = 4  # characters, the spaces around a word included
LONG_WORD = 24  # bytes. A longer token is likely a phrase in a script without spaces, so it always gives grams.
LONGEST_TERM = 64  # bytes. Longer words and pairs are left out.
PADDING = 16  # bytes that must follow any text or spellings, as they are read and copied 16 at a time
_BLANK = 32
AHEAD = 32  # terms whose slots are being loaded at a time


class Cells(NamedTuple):
    """Row i is `text[starts[i] : stops[i]]`, which must be valid UTF-8. Rows may share their bytes."""

    text: Array  # uint8
    starts: Array  # int64
    stops: Array


class Terms(NamedTuple):
    """A list of terms."""

    keys: Array  # uint64
    starts: Array  # int64; where each spelling begins, then where the last one ends
    spellings: Array  # uint8, with PADDING


class TermTable(NamedTuple):
    """A hash table that numbers terms in the order of their arrival. It has room for `len(keys)`."""

    slots: Array  # uint32; a term's number + 1, or 0. Their count is a power of two, over `len(keys)`.
    keys: Array  # these three as in `Terms`
    starts: Array
    spellings: Array  # LONGEST_TERM bytes for each key, and PADDING
    size: Array  # int64; one number, of the terms so far


@intrinsic
def load_eight(_: Any, text: Any, position: Any) -> Any:
    """Eight bytes from any position, as a little-endian uint64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(text)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.intp), build


@intrinsic
def copy_sixteen(_: Any, source: Any, source_position: Any, target: Any, target_position: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = builder.gep(context.make_array(source)(context, builder, args[0]).data, [args[1]])
        place = builder.gep(context.make_array(target)(context, builder, args[2]).data, [args[3]])
        cgutils.raw_memcpy(builder, place, first, ir.IntType(64)(16), 1)

    return types.void(source, types.intp, target, types.intp), build


# Characters


@helper
def _decode(text: Array, p: int) -> tuple[int, int]:
    """The code point whose first byte, not ASCII, is at p, and where the next one begins."""
    lead = _signed(text[u64(p)])
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    code = lead & (0x7F >> size)
    for q in range(p + 1, p + size):
        code = code << 6 | text[u64(q)] & 0x3F
    return code, p + size


@helper
def _encode(code: int, out: Array, p: int) -> int:
    """Write a code point that is not ASCII at p. Returns where it ends."""
    size = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    for q in range(p + size - 1, p, -1):
        out[u64(q)] = 0x80 | code & 0x3F
        code >>= 6
    out[u64(p)] = 0xF00 >> size | code
    return p + size


@kernel
def mark_missing(cells: Cells, characters: Array, missing: Array) -> bool:
    """Mark the code points that the character table lacks. Returns whether there are any."""
    found = False
    for i in range(len(cells.starts)):
        for p in range(cells.starts[i], cells.stops[i]):
            if cells.text[u64(p)] >= 0xC0:
                code, _ = _decode(cells.text, p)
                if not characters[code]:
                    missing[code] = True
                    found = True
    return found


@kernel
def fold(cells: Cells, characters: Array, folded: Array, spaces: Array, row_spaces: Array) -> None:
    """Write the folded text, where its spaces are, and where each row's begin among those.

    Each row begins and ends with an empty token, so that its first and last words make pairs too.
    """
    text = cells.text
    end = 0
    count = 0
    for i in range(len(cells.starts)):
        row_spaces[i] = count
        folded[end] = _BLANK
        spaces[count] = end
        end += 1
        count += 1
        previous = SPACE
        p = cells.starts[i]
        stop = cells.stops[i]
        while p < stop:
            code = _signed(text[u64(p)])
            if code < 0x80:
                p += 1
            else:
                code, p = _decode(text, p)
            kind = characters[u64(code)] >> KIND_SHIFT
            code = characters[u64(code)] & (1 << KIND_SHIFT) - 1
            # Where a word ends cannot be predicted, so write always, and keep what was written only if it is wanted.
            begins = (kind == SINGLE) | (kind == LETTER) & (previous != LETTER)
            folded[u64(end)] = _BLANK
            spaces[u64(count)] = end
            end += begins
            count += begins
            if code < 0x80:
                folded[u64(end)] = code
                end += kind != SPACE
            else:
                end = _encode(code, folded, end)
            previous = kind
        for _ in range(2):
            folded[end] = _BLANK
            spaces[count] = end
            end += 1
            count += 1
    row_spaces[len(cells.starts)] = count


# Terms


@helper
def _mix(state: np.uint64, text: Array, p: int, stop: int) -> np.uint64:
    """Stir in up to eight bytes from p, but none from `stop` on."""
    half = u64(4 * min(max(stop - p, 0), 8))  # a shift by all 64 bits is undefined
    state ^= load_eight(text, p) & ~(~u64(0) << half << half)
    state *= u64(0x9E3779B97F4A7C15)
    state ^= state >> u64(32)
    state *= u64(0xD6E8FEB86659FD93)
    return state ^ state >> u64(32)


@helper
def _hash(text: Array, start: int, stop: int) -> np.uint64:
    # Nearly all terms fit in 16 bytes. Reading that many always is cheaper than a mispredicted loop.
    key = _mix(_mix(u64(0), text, start, stop), text, start + 8, stop)
    while stop - start > 16:
        key = _mix(key, text, start + 16, stop)
        start += 8
    return key


@helper
def _home(slots: Array, key: np.uint64) -> np.uint64:
    return key & u64(len(slots) - 1)


@helper
def _probe(slots: Array, keys: Array, key: np.uint64) -> np.uint64:
    """The slot that holds this key, or the empty one where it belongs."""
    slot = _home(slots, key)
    while slots[slot] and keys[u64(slots[slot] - 1)] != key:
        slot = _home(slots, slot + u64(1))
    return slot


@helper
def _intern(table: TermTable, key: np.uint64, text: Array, start: int, stop: int) -> np.uint64:
    """The number of a term, which is added if it is new."""
    slot = _probe(table.slots, table.keys, key)
    if not table.slots[slot]:
        term = table.size[0]
        end = table.starts[term]
        for p in range(0, stop - start, 16):
            copy_sixteen(text, start + p, table.spellings, end + p)
        table.starts[term + 1] = end + stop - start
        table.keys[term] = key
        table.slots[slot] = term + 1
        table.size[0] = term + 1
    return u64(table.slots[slot] - 1)


@kernel
def hash_terms(spellings: Array, starts: Array, keys: Array) -> None:
    for term in range(len(keys)):
        keys[term] = _hash(spellings, starts[term], starts[term + 1])


@kernel
def add_terms(table: TermTable, source: Terms, picks: Array, out: Array) -> None:
    """Add the picked terms of `source` to the table, and write their numbers there. It needs room for them all."""
    for n, term in enumerate(picks):
        prefetch(table.slots, _home(table.slots, source.keys[picks[min(n + AHEAD, len(picks) - 1)]]), 1)
        out[n] = _intern(table, source.keys[term], source.spellings, source.starts[term], source.starts[term + 1])


@kernel
def find_terms(table: TermTable, keys: Array, out: Array) -> None:
    """Write the number of each key in the table, or -1."""
    for n, key in enumerate(keys):
        prefetch(table.slots, _home(table.slots, keys[min(n + AHEAD, len(keys) - 1)]), 1)
        out[n] = _signed(table.slots[_probe(table.slots, table.keys, key)]) - 1


# Rows


class Slices(NamedTuple):
    """Every occurrence of a term in folded text."""

    positions: Array  # uint32
    lengths: Array  # uint8
    starts: Array  # int64; where each row begins in the two above, then where the last one ends


class TermRows(NamedTuple):
    """The distinct terms of each row, by their numbers in a table."""

    terms: Array  # uint32
    starts: Array  # int64; where each row begins, then where the last one ends
    counts: Array  # uint32; for each term, the rows that have it
    last_row: Array  # uint32; for each term, the last of those + 1


@helper
def _append(slices: Slices, count: int, start: int, stop: int) -> int:
    slices.positions[u64(count)] = start
    slices.lengths[u64(count)] = stop - start
    return count + (stop - start <= LONGEST_TERM)


@helper
def _next_character(folded: Array, p: int) -> int:
    lead = folded[u64(p)]
    return p + 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@kernel
def slice_terms(folded: Array, spaces: Array, row_spaces: Array, grams: bool, slices: Slices) -> None:
    """Write where each row's words, pairs and grams lie."""
    count = 0
    for i in range(len(row_spaces) - 1):
        last = row_spaces[i + 1] - 3
        for token in range(row_spaces[i] + 1, last + 1):
            start = _signed(spaces[u64(token)])
            stop = _signed(spaces[u64(token + 1)]) + 1
            count = _append(slices, count, start, stop)
            count = _append(slices, count, _signed(spaces[u64(token - 1)]), stop)
            if token == last:
                count = _append(slices, count, start, stop + 1)
            if grams or stop - start - 2 > LONG_WORD:
                gram_stop = start
                size = 0
                while gram_stop < stop:
                    gram_stop = _next_character(folded, gram_stop)
                    size += 1
                    if size >= GRAM:
                        count = _append(slices, count, start, gram_stop)
                        start = _next_character(folded, start)
        slices.starts[i + 1] = count


@kernel
def count_terms(folded: Array, slices: Slices, table: TermTable, rows: TermRows, coming: Array) -> bool:
    """List and count each row's distinct terms. Returns False if the table has too little room.

    `coming` is space for AHEAD keys. They are hashed early, so that their slots are in the cache when they are due.
    """
    total = slices.starts[-1]
    hashed = 0
    end = 0
    for i in range(len(slices.starts) - 1):
        for p in range(slices.starts[i], slices.starts[i + 1]):
            while hashed < min(p + AHEAD, total):
                start = _signed(slices.positions[u64(hashed)])
                key = _hash(folded, start, start + slices.lengths[u64(hashed)])
                prefetch(table.slots, _home(table.slots, key), 1)
                coming[u64(hashed) % u64(AHEAD)] = key
                hashed += 1
            if table.size[0] == len(table.keys):
                return False
            start = _signed(slices.positions[u64(p)])
            term = _intern(table, coming[u64(p) % u64(AHEAD)], folded, start, start + slices.lengths[u64(p)])
            is_first = rows.last_row[term] != i + 1
            rows.last_row[term] = i + 1
            rows.counts[term] += is_first
            rows.terms[u64(end)] = term
            end += is_first
        rows.starts[i + 1] = end
    return True


@kernel
def weigh(
    terms: Array, term_starts: Array, features: Array, weights: Array, values: Array, indices: Array, starts: Array
) -> None:
    """Write CSR rows of length 1, from `starts[0]` on. Each term has a feature, and a weight that is 0 if unknown."""
    end = starts[0]
    for i in range(len(term_starts) - 1):
        squares = 0.0
        for p in range(u64(term_starts[i]), u64(term_starts[i + 1])):
            weight = weights[terms[p]]
            values[u64(end)] = weight
            indices[u64(end)] = features[terms[p]]
            end += weight != 0
            squares += np.float64(weight) * weight
        scale = 1 / math.sqrt(squares)
        for p in range(u64(starts[i]), u64(end)):
            values[p] *= scale
        starts[i + 1] = end
