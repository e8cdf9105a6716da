"""Vector instructions, as portable LLVM IR.

Lane counts are fixed here, not by the CPU. LLVM splits a vector into whatever registers the CPU
has, so the terms of a sum are added in the same order on every machine.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import llvm_version_info
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)


class Lanes:
    """Builds instructions on vectors of `count` numbers of the Numba type `dtype`."""

    def __init__(self, context: Any, builder: Any, dtype: Any, count: int) -> None:
        self.context, self.builder, self.dtype, self.count = context, builder, dtype, count
        self.type = ir.VectorType(context.get_value_type(dtype), count)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def address(self, array_type: Any, array: Any, *index: Any) -> Any:
        view = self.context.make_array(array_type)(self.context, self.builder, array)
        return cgutils.get_item_pointer(self.context, self.builder, array_type, view, index)

    def size(self, array_type: Any, array: Any, axis: int) -> Any:
        view = self.context.make_array(array_type)(self.context, self.builder, array)
        return self.builder.extract_value(view.shape, axis)

    def accumulator(self) -> Any:
        return cgutils.alloca_once_value(self.builder, ir.Constant(self.type, None))

    def splat(self, value: Any) -> Any:
        vector = ir.Constant(ir.VectorType(value.type, self.count), None)
        first = self.builder.insert_element(vector, value, I32(0))
        return self.pick(first, [0] * self.count)

    def pick(self, vector: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(list(lanes)))

    def first(self, count: Any) -> Any:
        """A mask of the first `count` lanes."""
        lanes = ir.VectorType(I32, self.count)(list(range(self.count)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(count, I32)))

    def load(self, address: Any, dtype: Any, mask: Any = None) -> Any:
        """Load numbers of `dtype` and convert them. Lanes outside `mask` are zero, and are not read."""
        stored = ir.VectorType(self.context.get_value_type(dtype), self.count)
        address = self.builder.bitcast(address, stored.as_pointer())
        if mask is None:
            return self.convert(self.builder.load(address, align=1), dtype)
        name = f"llvm.masked.load.{_suffix(stored)}.p0"
        return self.convert(self.call(name, stored, address, I32(1), mask, stored(None)), dtype)

    def prefetch(self, address: Any) -> None:
        address = self.builder.bitcast(address, cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))  # data to read, into L1

    def store(self, vector: Any, address: Any, mask: Any = None) -> None:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            self.builder.store(vector, address, align=1)
        else:
            self.call(
                f"llvm.masked.store.{_suffix(self.type)}.p0", ir.VoidType(), vector, address, I32(1), mask
            )

    def convert(self, vector: Any, dtype: Any) -> Any:
        if dtype == self.dtype:
            return vector
        if isinstance(dtype, types.Float):
            return self.builder.fpext(vector, self.type)
        return (self.builder.sitofp if dtype.signed else self.builder.uitofp)(vector, self.type)

    def add_product(self, accumulator: Any, a: Any, b: Any) -> None:
        total = self.call(
            f"llvm.fmuladd.{_suffix(self.type)}", self.type, a, b, self.builder.load(accumulator)
        )
        self.builder.store(total, accumulator)

    def total(self, accumulator: Any) -> Any:
        vector = self.builder.load(accumulator)
        while half := vector.type.count // 2:
            vector = self.builder.fadd(
                self.pick(vector, range(half)), self.pick(vector, range(half, 2 * half))
            )
        return self.builder.extract_element(vector, I32(0))

    def sweep(self, length: Any, body: Callable[[Any, Any], None]) -> None:
        """Call `body(start, mask)` for each vector in `length` numbers; only the last has a mask."""
        builder = self.builder
        rest = builder.and_(length, I64(self.count - 1))
        whole = builder.sub(length, rest)
        with cgutils.for_range_slice(builder, I64(0), whole, I64(self.count)) as (start, _):
            body(start, None)
        with builder.if_then(builder.icmp_signed(">", rest, I64(0))):
            body(whole, self.first(rest))


class ShortLanes(Lanes):
    """int16 numbers, whose products are added in pairs to int32 sums: one instruction on x86."""

    def accumulator(self) -> Any:
        return cgutils.alloca_once_value(self.builder, ir.VectorType(I32, self.count // 2)(None))

    def convert(self, vector: Any, dtype: Any) -> Any:
        return vector if dtype == self.dtype else self.builder.zext(vector, self.type)

    def add_product(self, accumulator: Any, a: Any, b: Any) -> None:
        builder, wide = self.builder, ir.VectorType(I32, self.count)
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        pairs = builder.add(*(self.pick(products, range(first, self.count, 2)) for first in (0, 1)))
        builder.store(builder.add(builder.load(accumulator), pairs), accumulator)

    def total(self, accumulator: Any) -> Any:
        sums = self.builder.sext(self.builder.load(accumulator), ir.VectorType(I64, self.count // 2))
        return self.builder.sitofp(
            self.call(f"llvm.vector.reduce.add.{_suffix(sums.type)}", I64, sums), ir.DoubleType()
        )


def _suffix(vector_type: Any) -> str:
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def dot_tile(height: int, classes: int, lanes: int) -> Any:
    """Make `f(rows, i, weights, k, coming)`: the dot products of `height` rows from i with `classes` from k.

    They come as a flat tuple, row by row. A tile shares its loads and conversions. Row `coming`
    is prefetched along the way: asked for all at once, its lines would stall the CPU.
    """

    @intrinsic
    def tile(_: Any, rows: Any, i: Any, weights: Any, k: Any, coming: Any) -> Any:
        short = weights.dtype == types.int16

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            v = (
                ShortLanes(context, builder, types.int16, 32)
                if short
                else Lanes(context, builder, weights.dtype, lanes)
            )
            sums = [[v.accumulator() for _ in range(classes)] for _ in range(height)]

            def load(kind: Any, array: Any, first: Any, offset: int, j: Any, mask: Any) -> Any:
                return v.load(v.address(kind, array, builder.add(first, I64(offset)), j), kind.dtype, mask)

            def ask_for(j: Any) -> None:
                if coming != types.none:
                    v.prefetch(v.address(rows, args[0], args[4], j))

            def step(j: Any, mask: Any) -> None:
                for offset in range(0, v.count, 512 // rows.dtype.bitwidth):  # once per cache line
                    ask_for(builder.add(j, I64(offset)))
                xs = [load(rows, args[0], args[1], r, j, mask) for r in range(height)]
                for c in range(classes):
                    w = load(weights, args[2], args[3], c, j, mask)
                    for x, row_sums in zip(xs, sums, strict=True):
                        v.add_product(row_sums[c], x, w)

            width = v.size(rows, args[0], 1)
            v.sweep(width, step)
            ask_for(builder.sub(width, I64(1)))
            return context.make_tuple(
                builder, signature.return_type, [v.total(s) for row in sums for s in row]
            )

        return types.UniTuple(types.float64 if short else weights.dtype, height * classes)(
            rows, types.intp, weights, types.intp, coming
        ), build

    return tile


def row_mixer(lanes: int) -> Any:
    """Make `f(values, indices, start, stop, matrix, out)`: the sum of `values[p] * matrix[indices[p]]`.

    Without indices, p itself is the index, and zeros are skipped.
    """

    @intrinsic
    def mix(_: Any, values: Any, indices: Any, start: Any, stop: Any, matrix: Any, out: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            v = Lanes(context, builder, types.float64, lanes)

            def columns(k: Any, mask: Any) -> None:
                total = v.accumulator()
                with cgutils.for_range_slice(builder, args[2], args[3], I64(1)) as (p, _):
                    value = builder.load(v.address(values, args[0], p))
                    value = context.cast(builder, value, values.dtype, types.float64)
                    j, wanted = p, builder.fcmp_unordered("!=", value, value.type(0))
                    if indices != types.none:
                        j, wanted = (
                            builder.zext(builder.load(v.address(indices, args[1], p)), I64),
                            cgutils.true_bit,
                        )
                    with builder.if_then(wanted):
                        row = v.load(v.address(matrix, args[4], j, k), v.dtype, mask)
                        v.add_product(total, v.splat(value), row)
                v.store(builder.load(total), v.address(out, args[5], k), mask)

            v.sweep(v.size(matrix, args[4], 1), columns)

        return types.void(values, indices, types.intp, types.intp, matrix, out), build

    return mix


def has_byte_products() -> bool:
    """Whether the CPU that Numba compiles for has AVX-512 VNNI, which `byte_products` needs."""
    return "+avx512vnni" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


@intrinsic
def byte_products(_: Any, rows: Any, four: Any, panel: Any, out: Any) -> Any:
    """`out[n, r]`: the dot product of unsigned row `four[n]` with signed row r of 64 in `panel`.

    `panel[g, r]` holds bytes 4g to 4g + 3 of row r, so one instruction multiplies and adds 64 pairs.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, wide = Lanes(context, builder, types.int32, 16), Lanes(context, builder, types.float64, 16)
        sums = [[v.accumulator() for _ in range(4)] for _ in range(4)]
        factor = ir.VectorType(ir.IntType(8), 64) if llvm_version_info >= (22,) else v.type
        with cgutils.for_range(builder, v.size(panel, args[2], 0)) as loop:
            signed = [v.load(v.address(panel, args[2], loop.index, I64(16 * c)), v.dtype) for c in range(4)]
            for n, row_sums in enumerate(sums):
                at = v.address(
                    rows, args[0], builder.extract_value(args[1], n), builder.mul(loop.index, I64(4))
                )
                unsigned = v.splat(builder.load(builder.bitcast(at, I32.as_pointer()), align=1))
                for total, other in zip(row_sums, signed, strict=True):
                    factors = builder.bitcast(unsigned, factor), builder.bitcast(other, factor)
                    builder.store(
                        v.call("llvm.x86.avx512.vpdpbusd.512", v.type, builder.load(total), *factors), total
                    )
        for n, row_sums in enumerate(sums):
            for c, total in enumerate(row_sums):
                wide.store(
                    wide.convert(builder.load(total), v.dtype),
                    wide.address(out, args[3], I64(n), I64(16 * c)),
                )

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
    """Let LLVM vectorise the calling function with 512-bit registers, which it shuns on Intel."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        set.add(
            builder.function.attributes, '"prefer-vector-width"="512"'
        )  # llvmlite's `add` knows no such key

    return types.void(), build


@intrinsic
def add_any_order(_: Any, total: Any, term: Any) -> Any:
    """`total + term`, in a sum that LLVM may reorder and so vectorise."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=["reassoc"])

    return total(total, total), build
