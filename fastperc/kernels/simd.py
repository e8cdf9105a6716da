"""The vector operations that kernels call."""

import functools
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_features, llvm_version_info
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from fastperc.kernels.lanes import I32, I64, Lanes, ShortLanes


def dot_tile(classes: int, lanes: int) -> Any:
    """Make `f(rows, picks, weights, k, coming)`: the dot products of a tuple of rows with `classes` from k.

    They come as a flat tuple, row by row. A tile shares its loads and conversions. The tuple of
    `coming` rows is prefetched along the way: asked for all at once, their lines would stall the CPU.
    """

    @intrinsic
    def tile(_: Any, rows: Any, picks: Any, weights: Any, k: Any, coming: Any) -> Any:
        short = weights.dtype == types.int16
        result = types.UniTuple(types.float64 if short else weights.dtype, len(picks) * classes)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            # Whole sums are exact in any order, so a lone class may take more lanes to hide the latency.
            count = lanes if not short else 128 if classes == 1 else 32
            v = (ShortLanes if short else Lanes)(context, builder, weights.dtype, count)
            sums = [[v.accumulator() for _ in range(classes)] for _ in picks]

            def ask_for(j: Any) -> None:
                for i in cgutils.unpack_tuple(builder, args[4], len(coming)):
                    v.prefetch(v.address(rows, args[0], i, j))

            def step(j: Any, mask: Any) -> None:
                for offset in range(0, v.count, 512 // rows.dtype.bitwidth):  # once per cache line
                    ask_for(builder.add(j, I64(offset)))
                starts = (v.address(rows, args[0], i, j) for i in cgutils.unpack_tuple(builder, args[1]))
                xs = [v.load(start, rows.dtype, mask) for start in starts]
                for c in range(classes):
                    w = v.load(v.address(weights, args[2], builder.add(args[3], I64(c)), j), v.dtype, mask)
                    for x, row_sums in zip(xs, sums, strict=True):
                        v.add_product(row_sums[c], x, w)

            width = v.size(rows, args[0], 1)
            v.sweep(width, step)
            ask_for(builder.sub(width, I64(1)))
            return context.make_tuple(builder, result, v.totals([one for row in sums for one in row]))

        return result(rows, picks, weights, types.intp, coming), build

    return tile


def row_mixer(lanes: int) -> Any:
    """Make `f(values, indices, start, stop, matrix, out)`: the sum of `values[p] * matrix[indices[p]]`."""

    @intrinsic
    def mix(_: Any, values: Any, indices: Any, start: Any, stop: Any, matrix: Any, out: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            v = Lanes(context, builder, types.float64, lanes)

            def columns(k: Any, mask: Any) -> None:
                total = v.accumulator()
                with cgutils.for_range_slice(builder, args[2], args[3], I64(1)) as (p, _):
                    j = builder.zext(builder.load(v.address(indices, args[1], p)), I64)
                    row = v.load(v.address(matrix, args[4], j, k), v.dtype, mask)
                    v.add_product(total, v.splat(v.number(values, args[0], p)), row)
                v.store(builder.load(total), v.address(out, args[5], k), mask)

            v.sweep(v.size(matrix, args[4], 1), columns)

        return types.void(values, indices, types.intp, types.intp, matrix, out), build

    return mix


def code_mixer(lanes: int) -> Any:
    """Make `f(values, codes, bases, i, matrix, out)`: the product of `matrix` with row i's values and codes."""

    @intrinsic
    def mix(_: Any, values: Any, codes: Any, bases: Any, i: Any, matrix: Any, out: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            v = Lanes(context, builder, types.float64, lanes)
            slots = builder.sub(v.size(bases, args[2], 0), I64(1))

            def columns(k: Any, mask: Any) -> None:
                even, odd = v.accumulator(), v.accumulator()  # so that one addition need not wait for the last

                def add_slot(total: Any, slot: Any) -> None:
                    base = builder.zext(builder.load(v.address(bases, args[2], slot)), I64)
                    code = builder.zext(builder.load(v.address(codes, args[1], args[3], slot)), I64)
                    line = v.load(v.address(matrix, args[4], builder.add(base, code), k), v.dtype, mask)
                    builder.store(builder.fadd(builder.load(total), line), total)

                with cgutils.for_range(builder, v.size(values, args[0], 1)) as loop:
                    line = v.load(v.address(matrix, args[4], loop.index, k), v.dtype, mask)
                    v.add_product(even, v.splat(v.number(values, args[0], args[3], loop.index)), line)
                with cgutils.for_range_slice(builder, I64(1), slots, I64(2)) as (slot, _):
                    add_slot(even, builder.sub(slot, I64(1)))
                    add_slot(odd, slot)
                with builder.if_then(builder.trunc(slots, cgutils.bool_t)):
                    add_slot(even, builder.sub(slots, I64(1)))
                v.store(builder.fadd(builder.load(even), builder.load(odd)), v.address(out, args[5], k), mask)

            v.sweep(v.size(matrix, args[4], 1), columns)

        return types.void(values, codes, bases, types.intp, matrix, out), build

    return mix


@intrinsic
def multiply(_: Any, rows: Any, picks: Any, matrix: Any, out: Any, places: Any) -> Any:
    """`out[places] = rows[picks] @ matrix` for tuples of rows. It needs no sums across lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Lanes(context, builder, types.float64, 32)

        def columns(k: Any, mask: Any) -> None:
            sums = [v.accumulator() for _ in picks]
            with cgutils.for_range(builder, v.size(rows, args[0], 1)) as loop:
                line = v.load(v.address(matrix, args[2], loop.index, k), v.dtype, mask)
                for total, i in zip(sums, cgutils.unpack_tuple(builder, args[1]), strict=True):
                    v.add_product(total, v.splat(v.number(rows, args[0], i, loop.index)), line)
            for total, n in zip(sums, cgutils.unpack_tuple(builder, args[4]), strict=True):
                v.store(builder.load(total), v.address(out, args[3], n, k), mask)

        v.sweep(v.size(matrix, args[2], 1), columns)

    return types.void(rows, picks, matrix, out, places), build


@intrinsic
def vector_dot(_: Any, vector: Any, matrix: Any, k: Any) -> Any:
    """The dot product of a vector with as much of row k."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, types.float64, 16)
        total = v.accumulator()

        def step(j: Any, mask: Any) -> None:
            factors = v.address(vector, args[0], j), v.address(matrix, args[1], args[2], j)
            v.add_product(total, *(v.load(factor, v.dtype, mask) for factor in factors))

        v.sweep(v.size(vector, args[0], 0), step)
        return v.totals([total])[0]

    return types.float64(vector, matrix, types.intp), build


@intrinsic
def sum_of_squares(_: Any, rows: Any, i: Any, gain: Any, centre: Any) -> Any:
    """The sum of `gain * (x - centre) ** 2` over row i. The gain and the centre may both be `None`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, types.float64, 16)
        total = v.accumulator()

        def step(j: Any, mask: Any) -> None:
            x = scaled = v.load(v.address(rows, args[0], args[1], j), rows.dtype, mask)
            if gain != types.none:
                x = builder.fsub(x, v.load(v.address(centre, args[3], j), v.dtype, mask))
                scaled = builder.fmul(x, v.load(v.address(gain, args[2], j), v.dtype, mask))
            v.add_product(total, scaled, x)

        v.sweep(v.size(rows, args[0], 1), step)
        return v.totals([total])[0]

    return types.float64(rows, types.intp, gain, centre), build


@intrinsic
def highest(_: Any, scores: Any) -> Any:
    """The largest of at least 16 contiguous scores."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, types.float64, 16)
        last = builder.sub(v.size(scores, args[0], 0), I64(v.count))
        best = cgutils.alloca_once_value(builder, v.load(v.address(scores, args[0], last), v.dtype))
        with cgutils.for_range_slice(builder, I64(0), last, I64(v.count)) as (k, _):
            builder.store(v.larger(v.load(v.address(scores, args[0], k), v.dtype), builder.load(best)), best)
        vector = builder.load(best)
        while half := vector.type.count // 2:
            vector = v.larger(v.pick(vector, range(half)), v.pick(vector, range(half, 2 * half)))
        return builder.extract_element(vector, I32(0))

    return types.float64(scores), build


@functools.cache
def has_byte_products() -> bool:
    """Whether the CPU that Numba compiles for has AVX-512 VNNI, which `byte_products` needs."""
    features = config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    return "+avx512vnni" in features.split(",")


@intrinsic
def byte_products(_: Any, rows: Any, four: Any, panel: Any, out: Any) -> Any:
    """`out[n, r]`: the dot product of unsigned row `four[n]` with signed row r of 64 in `panel`.

    `panel[g, r]` holds bytes 4g to 4g + 3 of row r, so one instruction multiplies and adds 64 pairs. The last group
    is a row's last four bytes, with 0 for those that the group before it has too.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, wide = Lanes(context, builder, types.int32, 16), Lanes(context, builder, types.float64, 16)
        sums = [[v.accumulator() for _ in range(4)] for _ in range(4)]
        factor = ir.VectorType(ir.IntType(8), 64) if llvm_version_info >= (22,) else v.type
        last = builder.sub(v.size(rows, args[0], 1), I64(4))
        with cgutils.for_range(builder, v.size(panel, args[2], 0)) as loop:
            first = builder.mul(loop.index, I64(4))
            first = builder.select(builder.icmp_signed("<", first, last), first, last)
            signed = [v.load(v.address(panel, args[2], loop.index, I64(16 * c)), v.dtype) for c in range(4)]
            for n, row_sums in enumerate(sums):
                at = v.address(rows, args[0], builder.extract_value(args[1], n), first)
                unsigned = v.splat(builder.load(builder.bitcast(at, I32.as_pointer()), align=1))
                for total, other in zip(row_sums, signed, strict=True):
                    factors = builder.bitcast(unsigned, factor), builder.bitcast(other, factor)
                    builder.store(v.call("llvm.x86.avx512.vpdpbusd.512", v.type, builder.load(total), *factors), total)
        for n, row_sums in enumerate(sums):
            for c, total in enumerate(row_sums):
                wide.store(wide.convert(builder.load(total), v.dtype), wide.address(out, args[3], I64(n), I64(16 * c)))

    return types.void(rows, four, panel, out), build


@intrinsic
def prefetch(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Ask for `count` elements from flat position `start`, so that they are in cache when needed."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Lanes(context, builder, array.dtype, 1)
        data = context.make_array(array)(context, builder, args[0]).data
        first = builder.ptrtoint(builder.gep(data, [args[1]]), I64)
        size = builder.mul(builder.sub(args[2], I64(1)), I64(array.dtype.bitwidth // 8))
        # The trip count ignores alignment, so that it is the same for each dense row and well predicted.
        with cgutils.for_range_slice(builder, I64(0), builder.add(size, I64(64)), I64(64)) as (offset, _):
            v.prefetch(builder.inttoptr(builder.add(first, offset), cgutils.voidptr_t))

    return types.void(array, types.intp, types.intp), build


@intrinsic
def widest_vectors(_: Any) -> Any:
    """Let LLVM vectorise the calling kernel with 512-bit registers, which it shuns on Intel."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's `add` knows no such key

    return types.void(), build


@intrinsic
def assume(_: Any, fact: Any) -> Any:
    """Tell LLVM something that is true, so that it can drop the code for all other cases."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.assume(args[0])

    return types.void(types.boolean), build


@intrinsic
def add_any_order(_: Any, total: Any, term: Any) -> Any:
    """`total + term`, in a sum that LLVM may reorder and so vectorise."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=["reassoc"])

    return total(total, total), build
