"""Building vector instructions as portable LLVM IR.

Lane counts are fixed here, not by the CPU. LLVM splits a vector into whatever registers the CPU
has, so the terms of a sum are added in the same order on every machine.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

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

    def number(self, array_type: Any, array: Any, *index: Any) -> Any:
        value = self.builder.load(self.address(array_type, array, *index))
        return self.context.cast(self.builder, value, array_type.dtype, self.dtype)

    def larger(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b)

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
            self.call(f"llvm.masked.store.{_suffix(self.type)}.p0", ir.VoidType(), vector, address, I32(1), mask)

    def convert(self, vector: Any, dtype: Any) -> Any:
        if dtype == self.dtype:
            return vector
        if isinstance(dtype, types.Float):
            return self.builder.fpext(vector, self.type)
        return (self.builder.sitofp if dtype.signed else self.builder.uitofp)(vector, self.type)

    def add_product(self, accumulator: Any, a: Any, b: Any) -> None:
        total = self.call(f"llvm.fmuladd.{_suffix(self.type)}", self.type, a, b, self.builder.load(accumulator))
        self.builder.store(total, accumulator)

    def totals(self, accumulators: list[Any]) -> list[Any]:
        """The sum of each accumulator's lanes. Each is halved over and over, but they share the shuffles."""
        vectors, size = [self.builder.load(accumulator) for accumulator in accumulators], self.count
        while half := size // 2:
            folded = []
            for at in range(0, len(vectors), 2):
                a, b = vectors[at], vectors[min(at + 1, len(vectors) - 1)]
                low = [n for n in range(a.type.count * min(2, len(vectors))) if n % size < half]
                halves = (ir.VectorType(I32, len(low))([n + offset for n in low]) for offset in (0, half))
                folded.append(self.builder.fadd(*(self.builder.shuffle_vector(a, b, lanes) for lanes in halves)))
            vectors, size = folded, half
        sums = [(vector, n) for vector in vectors for n in range(vector.type.count)]
        return [self.builder.extract_element(vector, I32(n)) for vector, n in sums[: len(accumulators)]]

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

    def totals(self, accumulators: list[Any]) -> list[Any]:
        return [self._total(self.builder.load(accumulator)) for accumulator in accumulators]

    def _total(self, sums: Any) -> Any:
        """Sixteen sums still fit int32, but their total may not."""
        builder, wide = self.builder, ir.VectorType(I64, 16)
        while (half := sums.type.count // 2) >= wide.count:
            sums = builder.add(self.pick(sums, range(half)), self.pick(sums, range(half, 2 * half)))
        total = self.call(f"llvm.vector.reduce.add.{_suffix(wide)}", I64, builder.sext(sums, wide))
        return builder.sitofp(total, ir.DoubleType())


def _suffix(vector_type: Any) -> str:
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"
