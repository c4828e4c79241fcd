"""A rim in which the noise fades out. The source fades there too, so it is not depth."""

import numpy as np
from scipy import ndimage

from pyverify.core.types import Booleans, Floats
from pyverify.data.preparation.selection import Selection

_COARSE = 8
_MOST_FIELDS = 256


def mask_apodised(chosen: Selection, shape: tuple[int, int]) -> bool:
    """Blank such a rim of maps of that shape, whole or in panels. False if they have none."""
    fields = chosen.fields
    panel = np.array(fields.shape[1:])
    ny, nx = panel // _COARSE
    places = [
        np.s_[y * ny : (y + 1) * ny, x * nx : (x + 1) * nx]
        for y, x in chosen.origins[:, 1:] // panel
    ]
    total, count, read = np.zeros((3, *(shape // panel * (ny, nx))))
    for field, place in zip(fields[:_MOST_FIELDS], places, strict=False):
        rough = np.abs(ndimage.laplace(field))[: ny * _COARSE, : nx * _COARSE]
        blocks = rough.reshape(ny, _COARSE, nx, _COARSE)
        total[place] += np.nansum(blocks, axis=(1, 3))
        count[place] += np.isfinite(blocks).sum(axis=(1, 3))
        read[place] += 1
    faded = _faded(total, count, read)
    if not faded.any():
        return False
    rest = [(0, side % _COARSE) for side in panel]
    for field, place in zip(fields, places, strict=True):
        field[np.pad(faded[place].repeat(_COARSE, 0).repeat(_COARSE, 1), rest, "edge")] = np.nan
    return True


def _faded(total: Floats, count: Floats, read: Floats) -> Booleans:
    """From each block's summed roughness, its number of pixels, and how many maps were read."""
    covered, span = count > 0, 1 if read.max() >= 8 else 3
    level = ndimage.uniform_filter(total, span) / np.maximum(
        ndimage.uniform_filter(count, span), 1e-9
    )
    footprint = np.pad(ndimage.binary_fill_holes(covered | (read == 0)), 1)
    inset = ndimage.distance_transform_cdt(footprint)[1:-1, 1:-1]
    rim: Booleans = covered & (inset == 1)
    if not rim.any():
        return rim
    interior = np.median(level[covered & (inset >= np.quantile(inset[covered], 0.75))])
    if not np.median(level[rim]) < 0.6 * interior:
        return rim & False
    return ndimage.binary_propagation(rim, mask=rim | (covered & (level < 0.85 * interior)))
