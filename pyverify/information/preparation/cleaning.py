"""Taking out of a user's maps what is not noise, and what would pass for non-Gaussianity."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.seeds import stream
from pyverify.core.types import Floats

DETECTION_SIGMAS = 12
_SIGMA_PER_MAD = 1.4826
_SAMPLE = 2**18
_COARSE = 8


@dataclass(frozen=True)
class Processing:
    """Offsets that were subtracted from each map, and so from any source in it."""

    means: bool
    rows: bool
    columns: bool


def sample_values(fields: Floats) -> Floats:
    """A fixed sample of the valid pixels."""
    flat = fields.reshape(-1)
    values = flat[:: max(1, flat.size // _SAMPLE) | 1]
    values = values[np.isfinite(values)]
    return values if values.size else flat[np.isfinite(flat)]


def quantum(fields: Floats) -> float:
    """The step to which the values were rounded: a lattice's, or the floating-point format's."""
    values = sample_values(fields)
    levels = np.unique(values)
    if 1 < levels.size < 0.7 * values.size:
        step = float(np.quantile(np.diff(levels), 0.25))
    else:
        step = 0.0
    largest = max(abs(np.nanmax(fields)), abs(np.nanmin(fields)))
    single = largest < 1e38 and np.array_equal(values, values.astype(np.float32))
    return max(step, float(np.spacing(np.float32(largest))) if single else 1e-14 * largest)


def dither(fields: Floats, rms: float, seed: int) -> None:
    """Add white Gaussian noise. It can only lose information, and it buries rounding error."""
    for index, field in enumerate(fields):
        field += stream(seed, "dither", index).normal(0, rms, field.shape)


def find_processing(fields: Floats, step: float) -> Processing:
    """Recognise a subtracted mean or median, to within the rounding `step`."""
    some = fields[: max(2, _SAMPLE // fields[0].size)]
    masked = np.ma.masked_invalid(some)

    def level(values: np.ma.MaskedArray, axis: int) -> bool:
        scatter = np.ma.median(np.ma.std(values, axis=axis)) / np.sqrt(values.shape[axis])
        for centres in (np.ma.median(values, axis=axis), values.mean(axis=axis)):
            offsets = np.abs(centres - np.ma.median(centres))
            if np.ma.median(offsets) <= 0.01 * scatter and step < scatter:
                return True
        return False

    means = len(fields) > 8 and level(
        np.ma.masked_invalid(fields[:16]).reshape(-1, fields[0].size), 1
    )
    return Processing(means, rows=level(masked, 2), columns=level(masked, 1))


def remove_mean(fields: Floats) -> bool:
    """Subtract the ensemble's mean. True if that was a pattern which the maps share."""
    fields -= np.mean(sample_values(fields))
    total, squares, count = np.zeros((3, *fields.shape[1:]))
    for field in fields:
        known = np.isfinite(field)
        values = np.where(known, field, 0)
        total += values
        count += known
        squares[:, 1:] += np.diff(values) ** 2
    # Steps between neighbours are nearly independent, even in red noise.
    shared = len(fields) > 1 and bool(np.square(np.diff(total)).sum() > 2 * squares.sum())
    fields -= total / np.maximum(count, 1) if shared else total.sum() / count.sum()
    return shared


def mask_sources(field: Floats, fwhm: float) -> int:
    """Blank objects over `DETECTION_SIGMAS` robust sigma in the beam-smoothed map, and count them."""
    known = np.isfinite(field)
    centred = np.where(known, field - np.median(sample_values(field)), 0)
    smooth = ndimage.gaussian_filter(centred.astype(np.float32), fwhm / FWHM_PER_SIGMA)
    values = sample_values(np.where(known, smooth, np.nan))
    centre = np.median(values)
    sigma = _SIGMA_PER_MAD * np.median(np.abs(values - centre))
    bright = known & (np.abs(smooth - centre) > DETECTION_SIGMAS * sigma)
    field[ndimage.binary_dilation(bright, iterations=max(2, round(2 * fwhm)))] = np.nan
    return int(ndimage.label(bright, np.ones((3, 3)))[1])


def mask_apodised(fields: Floats) -> bool:
    """Blank a rim in which the noise fades out. The source fades there too, so it is not depth."""
    ny, nx = (n // _COARSE for n in fields.shape[1:])
    total, count = np.zeros((2, ny, nx))
    for field in fields[:256]:
        rough = np.abs(ndimage.laplace(field))[: ny * _COARSE, : nx * _COARSE]
        blocks = rough.reshape(ny, _COARSE, nx, _COARSE)
        total += np.nansum(blocks, axis=(1, 3))
        count += np.isfinite(blocks).sum(axis=(1, 3))
    covered = count > 0
    if not covered.any():
        return False
    span = 1 if len(fields) >= 8 else 3
    level = ndimage.uniform_filter(total, span) / np.maximum(
        ndimage.uniform_filter(count, span), 1e-9
    )
    inset = ndimage.distance_transform_cdt(np.pad(ndimage.binary_fill_holes(covered), 1))[
        1:-1, 1:-1
    ]
    interior = np.median(level[covered & (inset >= np.quantile(inset[covered], 0.75))])
    rim = covered & (inset == 1)
    if not np.median(level[rim]) < 0.6 * interior:
        return False
    faded = ndimage.binary_propagation(rim, mask=rim | (covered & (level < 0.85 * interior)))
    faded = np.kron(faded, np.ones((_COARSE, _COARSE), bool))
    rest = [(0, full - part) for full, part in zip(fields.shape[1:], faded.shape, strict=True)]
    fields[:, np.pad(faded, rest, "edge")] = np.nan
    return True
