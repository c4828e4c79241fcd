"""Which verdicts of an analysis still hold after sensors are lost, decided within the frame."""

from typing import NamedTuple

import numpy as np

from pyverify.core.jit import kernel
from pyverify.core.types import Floats, Integers
from pyverify.observability.provenance import Provenance, Types

_MEASURED = np.uint8(Provenance.MEASURED)
_UNVERIFIED = np.uint8(Provenance.UNVERIFIED)


class Margins(NamedTuple):
    """What an analysis found, and how far it can be trusted.

    Attributes:
        types: The type of each coefficient, provided that it responds in the frame.
        absent: The sensors that the analysis did without.
        leverage: Each sensor's leverage in the whole instrument.
        tolerance: The total leverage that each coefficient can lose.
        home: The patch of each coefficient.
        home_tolerance: The leverage within that patch that it can lose.
        starts: Where each sensor's entries begin in `patch` and `patch_leverage`.
        patch: The patches that a sensor belongs to.
        patch_leverage: Its leverage in each of them.
    """

    types: Types
    absent: Integers
    leverage: Floats
    tolerance: Floats
    home: Integers
    home_tolerance: Floats
    starts: Integers
    patch: Integers
    patch_leverage: Floats


@kernel
def vouch(margins: Margins, light: Floats, load: Floats, types: Types) -> bool:
    """Fill `types`, with `unverified` where neither the whole nor the patch can bear the loss.

    `load` is scratch space, one value a coefficient. Returns false, and fills nothing, if a
    sensor that the analysis did without is back: what it sees was never analysed.
    """
    for i in margins.absent:
        if light[i] >= 0:
            return False
    total = 0.0
    load[:] = 0
    for i in range(light.size):
        if light[i] < 0:
            total += margins.leverage[i]
            for entry in range(margins.starts[i], margins.starts[i + 1]):
                load[margins.patch[entry]] += margins.patch_leverage[entry]
    analysed, tolerance = margins.types, margins.tolerance
    home, home_tolerance = margins.home, margins.home_tolerance
    for j in range(types.size):
        holds = total <= tolerance[j] or load[home[j]] <= home_tolerance[j]
        types[j] = analysed[j] if holds or analysed[j] != _MEASURED else _UNVERIFIED
    return True
