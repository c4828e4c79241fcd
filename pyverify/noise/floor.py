"""The rule that gives a new model its white floor."""

import numpy as np

from pyverify.core.beams import BAND_EDGE, Beam
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.templates import EXTENDED
from pyverify.core.types import Floats


def floor_rule(grid: Grid, beam: Beam, background: Floats, total: Floats) -> float:
    """The rms σ_w of a floor that meets the background one octave above the source's band.

    σ_w² = S̄_background(2 exp⟨log k⟩_f), with S̄ averaged in azimuth. The weights f ∝ |τ̃|²/S come
    from the `extended` template and the `total` floorless spectrum, without the DC mode.
    """
    used = (grid.k > 0) & (power(beam.transfer(grid)) > BAND_EDGE) & (total > 0)
    if not background[used].any():
        raise InputError("the floor rule needs a Gaussian spectrum; give the floor as a number")
    weights = EXTENDED.on(grid, beam).weights[used] / total[used]
    pivot = 2 * np.exp(np.average(np.log(grid.k[used]), weights=weights))

    rings = np.unique(np.rint(grid.k * min(grid.shape)), return_inverse=True)[1].ravel()
    count = grid.multiplicity.ravel()
    k, level = (
        np.bincount(rings, count * values.ravel()) / np.bincount(rings, count)
        for values in (grid.k, background)
    )
    return float(np.exp(np.interp(pivot, k, np.log(np.maximum(level, 1e-300))) / 2))
