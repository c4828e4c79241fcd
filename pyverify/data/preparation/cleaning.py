"""Taking out of a user's maps what is not noise, and what would pass for non-Gaussianity."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.seeds import stream
from pyverify.core.types import Floats

DETECTION_SIGMAS = 12
DITHER_PER_STEP = 0.7
_SIGMA_PER_MAD = 1.4826
_SAMPLE = 2**18


@dataclass(frozen=True)
class Processing:
    """What was done to each map, and so to any source in it.

    Attributes:
        means, rows, columns: Whether those offsets were subtracted.
        scales: Whether it was divided by its own scatter or range.
    """

    means: bool
    rows: bool
    columns: bool
    scales: bool


def sample_values(fields: Floats) -> Floats:
    """A fixed sample of the valid pixels."""
    flat = fields.reshape(-1)
    values = flat[:: max(1, flat.size // _SAMPLE) | 1]
    values = values[np.isfinite(values)]
    return values if values.size else flat[np.isfinite(flat)]


def robust_sigma(values: Floats) -> float:
    """The standard deviation of a Gaussian with the same median absolute deviation."""
    return float(_SIGMA_PER_MAD * np.median(np.abs(values - np.median(values))))


def quantum(fields: Floats) -> float:
    """The step to which the values were rounded: a lattice's, or the floating-point format's."""
    values = sample_values(fields)
    levels = np.unique(values)
    on_a_lattice = 1 < levels.size < 0.7 * values.size
    step = float(np.quantile(np.diff(levels), 0.25)) if on_a_lattice else 0.0
    largest = max(abs(np.nanmax(fields)), abs(np.nanmin(fields)))
    single = largest < 1e38 and np.array_equal(values, values.astype(np.float32))
    return max(step, float(np.spacing(np.float32(largest))) if single else 1e-14 * largest)


def dither(fields: Floats, rms: float, seed: int) -> None:
    """Add white Gaussian noise. It can only lose information, and it buries rounding error."""
    for index, field in enumerate(fields):
        field += stream(seed, "dither", index).normal(0, rms, field.shape)


def find_processing(fields: Floats, step: float) -> Processing:
    """Recognise a subtracted mean or median, or a rescaling, to within the rounding `step`."""

    def level(lines: Floats) -> bool:
        """Whether the rows of `lines` have one mean, or one median, far beyond chance."""
        lines = lines[np.isfinite(lines).sum(axis=1) >= 8]
        if len(lines) < 8:
            return False
        # Neighbours' differences measure the white part, which is the least that a mean scatters.
        scatter = np.sqrt(np.nanmean(np.diff(lines) ** 2) / 2 / lines.shape[1])
        centres = (np.nanmedian(lines, axis=1), np.nanmean(lines, axis=1))
        offsets = min(np.median(np.abs(centre - np.median(centre))) for centre in centres)
        return bool(10 * step < scatter and offsets <= 0.01 * scatter + step)

    some, (ny, nx) = fields[: max(1, _SAMPLE // fields[0].size)], fields.shape[1:]
    stack = len(fields) >= 8 and ny * nx <= _SAMPLE
    first = fields[:16].reshape(-1, ny * nx)

    def one_size(sizes: Floats) -> bool:
        return bool(np.ptp(sizes) < 1e-5 * sizes.mean() and step < 1e-4 * sizes.mean())

    return Processing(
        means=stack and level(first),
        scales=stack
        and (one_size(np.nanstd(first, 1)) or one_size(np.nanmax(first, 1) - np.nanmin(first, 1))),
        rows=level(some.reshape(-1, nx)),
        columns=level(some.transpose(0, 2, 1).reshape(-1, ny)),
    )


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
    """Blank and count the objects over `DETECTION_SIGMAS` in the beam-smoothed map."""
    known = np.isfinite(field)
    if not known.any():
        return 0
    centred = np.where(known, field - np.median(sample_values(field)), 0)
    smooth = ndimage.gaussian_filter(centred.astype(np.float32), fwhm / FWHM_PER_SIGMA)
    values = sample_values(np.where(known, smooth, np.nan))
    bright = known & (np.abs(smooth - np.median(values)) > DETECTION_SIGMAS * robust_sigma(values))
    field[ndimage.binary_dilation(bright, iterations=max(2, round(2 * fwhm)))] = np.nan
    return int(ndimage.label(bright, np.ones((3, 3)))[1])
