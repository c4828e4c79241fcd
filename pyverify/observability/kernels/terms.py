"""One term of the power, and 32 of them at once."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyverify.core.jit import kernel
from pyverify.core.types import Floats

RUN = 32
_FAINTEST = 1e-25


def single(weights: Floats) -> Floats:
    """The weights in single precision. A weight over 1 settles a verdict alone, so 2 is enough."""
    return np.where(weights < _FAINTEST, 0, np.minimum(weights, 2)).astype(np.float32)


@kernel
def term(weight: np.float32, light: np.float32) -> np.float32:
    """w (light + w), or 0 for a lost sensor, whose light is hugely negative."""
    level = light + weight
    return weight * (level if level > 0 else np.float32(0))


def _run_sum(_: Any, weights: Any, first_weight: Any, light: Any, first_sensor: Any) -> Any:
    """The sum of `RUN` consecutive terms, from these flat offsets in two float32 arrays.

    It is written as vector code because the compiler's loops spend longer on starting and ending
    than on so few terms.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = ir.FloatType()
        vector = ir.VectorType(scalar, RUN)

        def load(k: int) -> Any:
            array = context.make_array(signature.args[k])(context, builder, arguments[k])
            address = builder.gep(array.data, [arguments[k + 1]])
            return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

        weight, zero = load(0), ir.Constant(vector, None)
        level = builder.fadd(load(2), weight)
        level = builder.select(builder.fcmp_ordered(">", level, zero), level, zero)
        add_up = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(scalar, [scalar, vector]),
            f"llvm.vector.reduce.fadd.v{RUN}f32",
        )
        terms = builder.fmul(weight, level)
        return builder.call(add_up, [ir.Constant(scalar, -0.0), terms], fastmath=("reassoc",))

    return types.float32(weights, types.int64, light, types.int64), generate


run_sum = intrinsic(_run_sum)


def aligned_zeros(rows: int, width: int) -> Floats:
    """A float32 matrix that starts on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(rows * width + 16, dtype=np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + rows * width].reshape(rows, width)
