"""Which modes of a user's maps hold noise, and would hold a source too."""

import numpy as np

from pyverify.core.beams import BAND_EDGE
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.types import Booleans, Floats
from pyverify.data.preparation.cleaning import Processing

_EMPTIED = 0.1


def emptied_modes(periodogram: Floats, grid: Grid) -> Booleans:
    """The modes with far less power than finer scales have: a filter took it, and the source's.

    Where that is more than the DC mode, the filter's flank goes too, up to the spectrum's peak.
    """
    rings = np.rint(grid.k * min(grid.shape)).astype(int)
    present = np.unique(rings)
    low, middle = np.zeros((2, rings.max() + 1))
    low[present], middle[present] = np.transpose(
        [np.quantile(periodogram[rings == ring], [0.1, 0.5]) for ring in present]
    )
    # The corners' rings hold too few modes to say anything.
    low[min(grid.shape) // 2 + 1 :] = 0
    envelope = np.maximum.accumulate(low[::-1])[::-1]
    emptied: Booleans = periodogram < _EMPTIED * envelope[rings]
    if middle[1] < _EMPTIED * envelope[1]:
        emptied |= rings < np.argmax(middle >= 0.9 * middle[: min(grid.shape) // 2].max())
    return emptied


def subtracted_modes(processing: Processing, grid: Grid, *, periodic: bool) -> Booleans:
    """The modes that go with each map's mean, or with its rows' or columns' offsets."""
    # A tile blurs each mode over its neighbours.
    blur_y, blur_x = (0 if periodic else 1.5 / n for n in grid.shape)
    rows, columns = grid.kx <= blur_x, np.abs(grid.ky) <= blur_y
    return np.asarray(
        (rows & processing.rows)
        | (columns & processing.columns)
        | ((grid.k == 0) & processing.means)
    )


def resolved_modes(
    spectrum: Floats, kept: Booleans, dither: float, beam_power: Floats, notes: list[str]
) -> Booleans:
    """The modes above rounding error, and inside the band that noise without a floor is given."""
    resolved = spectrum > 1.5 * dither**2
    if not (kept & resolved).any():
        raise InputError("the maps hold nothing but rounding error: their values are too coarse")
    usable = kept & resolved & (beam_power > BAND_EDGE)
    density = np.where(usable, beam_power / spectrum, 0)
    outermost = usable & (beam_power < 10 * beam_power[usable].min())
    if beam_power[usable].min() < 1e-4 and np.median(density[outermost]) > 0.01 * density.max():
        notes.append(
            "The noise shows no white floor, so σ_MF depends on where the band is cut. "
            f"Kept the modes with B² > {beam_power[usable].min():.0e}."
        )
        return np.asarray(usable)
    return np.asarray(resolved)
