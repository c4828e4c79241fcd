"""Maps that were interpolated onto a finer grid.

Each mode past the Nyquist frequency of the first grid is then a faint copy of one inside it. A
network would cancel the noise with those copies, though a real source has copies too.
"""

import itertools

import numpy as np
from scipy import fft, ndimage

from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Floats
from pyverify.data.preparation.tiles import fade_in

_SIDE = 192
_PIXELS = 2**17
_PADDING = 4
_CANDIDATES = 16
_LINE = 20
_BURIAL = 0.02
_COPIED = 0.35
_FEWEST_MODES = 20, 400
"""In one crop and in all of them, to tell copies from chance."""


def first_lattice(fields: Floats) -> Floats:
    """The frequencies (k_y, k_x) by which modes are copied, in rows. Most maps have none.

    The roughness of an interpolated map beats at the frequencies of its first grid. So does that
    of a periodic depth, which copies no modes.
    """
    crops, windows = _rough_crops(fields)
    padded = Grid((_PADDING * crops.shape[1], _PADDING * crops.shape[2]))
    sizes = np.abs(crops) - np.abs(crops).mean(axis=(1, 2), keepdims=True)
    beats = power(fft.rfft2((sizes * windows).astype(np.float32), padded.shape)).sum(axis=0)
    around = np.exp(
        ndimage.uniform_filter(np.log(beats + 1e-20), 12 * _PADDING, mode=("wrap", "mirror"))
    )
    lines = (beats > _LINE * around) & (padded.k > 8 / _SIDE)
    if lines.any():
        lines &= beats == ndimage.maximum_filter(beats, 2 * _PADDING + 1)
    strongest = np.argsort(-beats[lines])[:_CANDIDATES]
    aliases = np.c_[padded.ky[lines], padded.kx[lines]][strongest]
    return np.reshape([x for beat in aliases for x in _copied_by(crops * windows, beat)], (-1, 2))


def check_repeats_are_even(field: Floats) -> None:
    """Refuse a map whose columns are each copied once or twice, say. No set of modes is safe."""
    steps = np.abs(np.diff(field))
    moves = np.flatnonzero(np.fmax.reduce(steps) > 0)
    runs = np.diff(moves)[np.isfinite(steps[:, moves[:-1] + 1]).any(axis=0)]
    if len(runs) >= 8 and np.mean(runs != np.median(runs)) > 0.04:
        raise InputError(
            "the map was enlarged by repeating its pixels unevenly, which would pass for structure "
            "in the noise. Give it on its original grid"
        )


def original_modes(lattice: Floats, grid: Grid) -> Booleans:
    """The modes that are clearly nearer to 0 than any of their copies is."""
    inside = np.ones(grid.mode_shape, bool)
    for ky, kx in lattice:
        inside &= np.abs(grid.ky * ky + grid.kx * kx) < 0.45 * (ky**2 + kx**2)
    return inside


def _rough_crops(fields: Floats) -> tuple[Floats, Floats]:
    """The Laplacian of the most complete crops, and windows that fade out at their gaps."""
    ny, nx = (min(_SIDE, side) for side in fields.shape[1:])
    wanted = max(1, _PIXELS // (ny * nx))
    corners = itertools.product(
        range(min(len(fields), max(16, wanted))),
        *(
            np.linspace(0, side - crop, min(4, -(-side // crop)), dtype=int)
            for side, crop in zip(fields.shape[1:], (ny, nx), strict=True)
        ),
    )
    crops = [fields[index, y : y + ny, x : x + nx] for index, y, x in corners]
    crops.sort(key=lambda crop: np.isnan(crop).sum())
    rough = np.array([ndimage.laplace(crop) for crop in crops[:wanted]])
    windows = np.array([fade_in(np.isfinite(crop), min(ny, nx) // 4) for crop in rough])
    rough = np.nan_to_num(rough)
    rough /= rough.std() or 1
    # What a window leaks into empty modes keeps one phase too, unless it is buried.
    return rough + stream(0, "resampling").normal(0, _BURIAL, rough.shape), windows


def _copied_by(crops: Floats, beat: Floats) -> list[Floats]:
    """The frequencies with that alias which copy modes.

    At half such a frequency a mode and its copy are equally strong, and so keep one phase.
    """
    _, ny, nx = crops.shape
    y, x = np.mgrid[:ny, :nx]
    wave = np.exp(2j * np.pi * (beat[0] * y + beat[1] * x))
    pairs = np.exp(2j * np.angle(fft.fft2(crops) * fft.fft2(crops * wave).conj()))
    found = []
    for fy, fx in beat - np.copysign([(0, 0), (0, 1), (1, 0), (1, 1)], beat):
        dy, dx = (y / ny - fy / 2 + 0.5) % 1 - 0.5, (x / nx - fx / 2 + 0.5) % 1 - 0.5
        square = fy**2 + fx**2
        near = (abs(dy * fy + dx * fx) < 0.15 * square) & (abs(dy * fx - dx * fy) < 0.4 * square)
        enough = square < 1 and near.sum() >= max(_FEWEST_MODES[0], _FEWEST_MODES[1] / len(crops))
        if enough and abs(pairs[:, near].mean(axis=1)).mean() > _COPIED + 1.5 / near.sum() ** 0.5:
            found.append(np.array([fy, fx]))
    return found
