"""What the user is shown of the preparation: a sentence for each step that acted, and a picture."""

import base64
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np

from pyverify.core.grid import Grid
from pyverify.core.record import Value
from pyverify.core.types import Booleans, Floats
from pyverify.data.preparation.depth import binned

_THUMBNAIL = 96

Step = Literal[
    "repeats",
    "sample",
    "counts",
    "clipping",
    "pattern",
    "rim",
    "sources",
    "beam",
    "rounding",
    "holes",
    "edges",
    "offsets",
    "scales",
    "resampling",
    "low-pass",
    "high-pass",
    "lines",
    "floor",
    "depth",
]


class Finding(Value):
    """What one step found in the maps, and what it did about that, in plain words."""

    step: Step
    text: str


class Picture(Value):
    """The numbers behind the page's figures, for the first band of one map and for one source.

    Attributes:
        shape: The (rows, columns) of the thumbnail. Each of its pixels is `block` pixels wide.
        levels: The thumbnail in base 64, a byte a pixel. See `thumbnail`.
        limits: The values, in the map's unit, of its darkest and its brightest level.
        k: Spatial frequencies, in cycles per pixel.
        noise: The noise's variance per mode at each of them. White noise of rms σ has σ².
        source: The source's power at each of them, with a maximum of 1.
        edges: Of the histogram's bins, in standard deviations of the filtered map.
        counts: How many pixels of the filtered map fall in each bin.
    """

    shape: tuple[int, int]
    block: int
    levels: str
    limits: tuple[float, float]
    k: list[float]
    noise: list[float]
    source: list[float]
    edges: list[float]
    counts: list[int]

    @classmethod
    def of(
        cls,
        values: Floats,
        usable: Booleans,
        grid: Grid,
        spectra: tuple[Floats, Floats],
        filtered: Floats,
    ) -> Self:
        """From a map, its usable pixels, the power of noise and source, and filtered pixels."""
        block, present = -(-max(values.shape) // _THUMBNAIL), np.isfinite(values)
        cover = binned(present, block)
        scale = np.abs(values).max(where=present, initial=0) or 1.0
        means = binned(np.where(present, values / scale, 0), block) / np.maximum(cover, 1)
        masked = binned(present & ~usable, block) > cover / 2
        shown = (cover > 0) & ~masked
        low, high = np.quantile(means[shown] if shown.any() else means, [0.005, 0.995])
        grey = 1 + np.rint(126 * np.clip((means - low) / (high - low or 1), 0, 1))
        levels = np.where(cover > 0, grey + 128 * masked, 0).astype(np.uint8)

        inside = (grid.k > 0) & (grid.k <= 0.5)
        ring = np.unique(np.rint(grid.k[inside] * min(64, *grid.shape)), return_inverse=True)[1]
        k, noise, source = (
            [np.median(x[inside][ring == number]) for number in range(ring.max() + 1)]
            for x in (grid.k, *spectra)
        )
        edges = np.linspace(-8, 8, 65)
        counts = np.histogram(np.clip((filtered - filtered.mean()) / filtered.std(), -8, 8), edges)
        return cls(
            shape=levels.shape,
            block=block,
            levels=base64.b64encode(levels.tobytes()).decode(),
            limits=(low * scale, high * scale),
            k=_rounded(k),
            noise=_rounded(noise),
            source=_rounded(np.divide(source, max(source) or 1)),
            edges=edges.tolist(),
            counts=counts[0].tolist(),
        )

    def thumbnail(self) -> tuple[Floats, Booleans]:
        """The map's block means, NaN where it has no data, and the blocks that were left out."""
        levels = np.frombuffer(base64.b64decode(self.levels), np.uint8).reshape(self.shape)
        values = np.interp(levels % 128, (1, 127), self.limits)
        return np.where(levels > 0, values, np.nan), levels > 128


def _rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.4g}") for value in values]


def plural(count: int, noun: str) -> str:
    """The count with its noun, such as `1 map` or `2,000 maps`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
