"""Sums of a few terms, written as vector code.

The compiler's own loops spend longer on starting and ending than on so few terms. Offsets are
flat, arrays are contiguous, and no bound is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

RUN = 32
BLOCK = 8
GROUP = 16

_SINGLE = ir.FloatType()


class _Arrays:
    """The arrays among an intrinsic's arguments, each named by its place k."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._context, self._builder = context, builder
        self._kinds, self._arguments = signature.args, arguments

    def address(self, k: int, offset: Any, lanes: int) -> Any:
        context, builder, kind = self._context, self._builder, self._kinds[k]
        data = context.make_array(kind)(context, builder, self._arguments[k]).data
        vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
        return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

    def load(self, k: int, offset: Any, lanes: int) -> Any:
        return self._builder.load(self.address(k, offset, lanes), align=1)

    def item(self, k: int, offset: Any) -> Any:
        return self._builder.extract_element(self.load(k, offset, 1), offset.type(0))


def _add_up(builder: Any, terms: Any) -> Any:
    add_up = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(_SINGLE, [_SINGLE, terms.type]),
        f"llvm.vector.reduce.fadd.v{terms.type.count}f32",
    )
    return builder.call(add_up, [ir.Constant(_SINGLE, -0.0), terms], fastmath=("reassoc",))


def _sum_of_terms(builder: Any, weight: Any, light: Any) -> Any:
    zero, level = ir.Constant(weight.type, None), builder.fadd(light, weight)
    level = builder.select(builder.fcmp_ordered(">", level, zero), level, zero)
    return _add_up(builder, builder.fmul(weight, level))


def _runs_dot(_: Any, values: Any, firsts: Any, start: Any, stop: Any, vector: Any) -> Any:
    """Over runs r from `start` to `stop`: `BLOCK` values times the vector from `firsts[r]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = _Arrays(context, builder, signature, arguments)
        total = cgutils.alloca_once(builder, ir.VectorType(_SINGLE, BLOCK))
        builder.store(ir.Constant(ir.VectorType(_SINGLE, BLOCK), None), total)
        with cgutils.for_range(builder, arguments[3], arguments[2]) as loop:
            run = loop.index
            first = builder.zext(arrays.item(1, run), run.type)
            own = arrays.load(0, builder.mul(run, run.type(BLOCK)), BLOCK)
            terms = builder.fmul(own, arrays.load(4, first, BLOCK))
            builder.store(builder.fadd(builder.load(total), terms), total)
        return _add_up(builder, builder.load(total))

    return types.float32(values, firsts, types.int64, types.int64, vector), generate


def _group_sum(_: Any, weights: Any, sensors: Any, first: Any, light: Any) -> Any:
    """The sum of `GROUP` terms from offset `first`, each with the light of its own sensor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = _Arrays(context, builder, signature, arguments)
        start = arguments[2]
        weight = arrays.load(0, start, GROUP)
        levels = ir.Constant(weight.type, None)
        for lane in map(start.type, range(GROUP)):
            sensor = builder.zext(arrays.item(1, builder.add(start, lane)), start.type)
            levels = builder.insert_element(levels, arrays.item(3, sensor), lane)
        return _sum_of_terms(builder, weight, levels)

    return types.float32(weights, sensors, types.int64, light), generate


def _run_sum(_: Any, weights: Any, first_weight: Any, light: Any, first_sensor: Any) -> Any:
    """The sum of `RUN` consecutive terms, from these offsets in two float32 arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = _Arrays(context, builder, signature, arguments)
        return _sum_of_terms(builder, *(arrays.load(k, arguments[k + 1], RUN) for k in (0, 2)))

    return types.float32(weights, types.int64, light, types.int64), generate


def _screen_block(
    _: Any, weights: Any, needs: Any, sensors: Any, light: Any, codes: Any, out: Any, first: Any
) -> Any:
    """For `BLOCK` runs j from `first`: `out` is `codes` where Σ w·light ≥ `needs`, and else 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = _Arrays(context, builder, signature, arguments)

        def folded(left: Any, right: Any, width: int) -> Any:
            """Add each group of `width` lanes to the next, over both vectors."""
            low = [lane for lane in range(2 * BLOCK) if not lane // width % 2]
            mask = ir.VectorType(ir.IntType(32), BLOCK)
            return builder.fadd(
                *(
                    builder.shuffle_vector(left, right, mask([lane + shift for lane in low]))
                    for shift in (0, width)
                )
            )

        start, sums = arguments[6], []
        for column in range(BLOCK):
            run = builder.add(start, start.type(column))
            sensor = arrays.item(2, run)
            offsets = builder.mul(run, run.type(RUN)), builder.zext(sensor, run.type)
            total = None
            for lane in range(0, RUN, BLOCK):
                weight, level = (
                    arrays.load(k, builder.add(offset, run.type(lane)), BLOCK)
                    for k, offset in zip((0, 3), offsets, strict=True)
                )
                terms = builder.fmul(weight, level)
                total = terms if total is None else builder.fadd(total, terms)
            sums.append(total)
        # One tree for all the runs takes half the steps of a sum across each.
        for width in (4, 2, 1):
            sums = [folded(sums[k], sums[k + 1], width) for k in range(0, len(sums), 2)]
        reached = builder.fcmp_ordered(">=", sums[0], arrays.load(1, start, BLOCK))
        given = arrays.load(4, start, BLOCK)
        verdicts = builder.and_(given, builder.sext(reached, given.type))
        builder.store(verdicts, arrays.address(5, start, BLOCK), align=1)

    return types.void(weights, needs, sensors, light, codes, out, types.int64), generate


group_sum = intrinsic(_group_sum)
runs_dot = intrinsic(_runs_dot)
run_sum = intrinsic(_run_sum)
screen_block = intrinsic(_screen_block)
