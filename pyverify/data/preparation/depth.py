"""How the noise's level varies over a map: an apodised rim, and the weights of uneven depth."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from pyverify.core.types import Booleans, Floats
from pyverify.data.dataset import DepthKind

POWERS: dict[DepthKind, int] = {"variance": 1, "rms": 2, "weight": -1}
"""The power of each kind of depth map that is proportional to the variance."""

RIM_BLOCK = 8

_BIN = 4
_SMOOTHING = 12
_UNEVEN = 0.01
_SHARES = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 1)


def roughness(fields: Floats, block: int) -> tuple[Floats, Floats]:
    """The sum of |∂²/∂x∂y| in each block of fields (n, y, x), and of its pixels.

    The offsets of rows and columns add nothing to it.
    """
    rough = np.full(fields.shape, np.nan, np.float32)
    rough[:, 1:, 1:] = np.abs(np.diff(np.diff(fields, axis=1), axis=2))
    known = np.isfinite(rough)
    return binned(np.where(known, rough, 0).sum(axis=0), block), binned(known.sum(axis=0), block)


def faded_rim(total: Floats, count: Floats, *, many: bool) -> Booleans:
    """The blocks of a rim in which the noise fades out, from their `roughness`.

    The source fades there too, so it is not depth. Apodised noise keeps falling to the very edge.
    A map whose edge is merely deeper than its centre does not.
    """
    covered, span = count > 0, 1 if many else 3
    inset = ndimage.distance_transform_cdt(np.pad(ndimage.binary_fill_holes(covered), 1))
    inset = inset[1:-1, 1:-1]
    rim: Booleans = covered & (inset == 1)
    own = total / np.maximum(count, 1)
    next_in = covered & (inset == min(3, inset.max()))
    if not rim.any() or not next_in.any() or np.median(own[rim]) >= 0.6 * np.median(own[next_in]):
        return rim & False
    level = ndimage.uniform_filter(total, span) / np.maximum(
        ndimage.uniform_filter(count, span), 1e-9
    )
    interior = np.median(level[covered & (inset >= np.quantile(inset[covered], 0.75))])
    return ndimage.binary_propagation(rim, mask=rim | (covered & (level < 0.85 * interior)))


def binned(values: Floats | Booleans, side: int) -> Floats:
    """The sums over square blocks of the last two axes. The last blocks may be smaller."""
    rows = np.add.reduceat(values, range(0, values.shape[-1], side), axis=-1, dtype=np.float32)
    return np.asarray(np.add.reduceat(rows, range(0, values.shape[-2], side), axis=-2))


@dataclass(frozen=True, eq=False)
class Depth:
    """The variance of one band's whitened pixels, as a product of three factors.

    Attributes:
        kind: How the user's depth map is read, or None if there is none that fits the noise.
        share: The share of the variance that follows that map. The rest, such as sky, is even.
        unit: The depth map's typical value.
        shared: The variance (y, x) that all maps of a stack share, if it is uneven.
        width: The σ in pixels of the smoothing that measures the rest in each map, or 0 if even.
        typical: The median of the product.
    """

    kind: DepthKind | None = None
    share: float = 0.0
    unit: float = 1.0
    shared: Floats | None = None
    width: float = 0.0
    typical: float = 1.0

    @property
    def uneven(self) -> bool:
        """Whether weights are needed."""
        return self.kind is not None or self.shared is not None or self.width > 0

    @classmethod
    def fit(
        cls,
        whitened: Floats,
        known: Booleans,
        given: Floats | None,
        kind: DepthKind | None,
        modes: float,
        *,
        stack: bool,
    ) -> Self:
        """For fields (n, y, x) and their depth maps. The kind is inferred where it is not stated.

        The smaller the share of `modes` that are kept, the more pixels it takes to measure a
        variance. The maps of a `stack` share one depth: a level that changes by map is a mixture.
        """
        if not known.any():
            return cls()
        depth = cls() if given is None else cls._following(whitened, known, given, kind)
        sizes = np.abs(whitened) / np.sqrt(depth._stated(given))
        width = max(_SMOOTHING, 5 / np.sqrt(modes))
        # Three times the variance that the logarithm of a measured variance has in even noise.
        chance = 0 if stack else 0.6 / (modes * width**2)
        shared = _shared_variance(sizes, known, modes) if stack else None
        rest = _local_variance(sizes, known, width) if shared is None else shared
        logs = np.log(_sample(np.broadcast_to(rest, known.shape), known))
        if logs.var() >= max(_UNEVEN, chance):
            depth = cls(depth.kind, depth.share, depth.unit, shared, 0 if stack else width)
        else:
            rest = np.ones((1, 1))
        typical = np.median(
            _sample(np.broadcast_to(rest * depth._stated(given), known.shape), known)
        )
        return cls(depth.kind, depth.share, depth.unit, depth.shared, depth.width, float(typical))

    def weights(self, whitened: Floats, known: Booleans, given: Floats | None) -> Floats:
        """The inverse variance of each pixel of fields (n, y, x), with a median near 1."""
        variance = self._stated(given)
        if self.shared is not None:
            variance = variance * self.shared
        if self.width:
            sizes = np.abs(whitened) / np.sqrt(variance)
            variance = variance * _local_variance(sizes, known, self.width)
        weights = np.clip(self.typical / variance, 1e-4, 1e4)
        return np.broadcast_to(weights, known.shape).astype(np.float32)

    def _stated(self, given: Floats | None) -> Floats:
        if self.kind is None or given is None:
            return np.ones((1, 1), np.float32)
        relative = np.clip(np.where(given > 0, given / self.unit, 1), 1e-8, 1e8)
        return np.asarray(1 - self.share + self.share * relative ** POWERS[self.kind], np.float32)

    @classmethod
    def _following(
        cls, whitened: Floats, known: Booleans, given: Floats, kind: DepthKind | None
    ) -> Self:
        """The reading of the depth map under which the pixels are likeliest."""
        known = known & (given > 0)
        sizes, values = np.abs(_sample(whitened, known)), _sample(given, known)
        unit = float(np.median(values))

        def loss(depth: Depth) -> float:
            """Laplace's likelihood, which bright pixels sway less than Gauss's."""
            rms = np.sqrt(depth._stated(values), dtype=float)
            return float(np.log(np.mean(sizes / rms)) + np.mean(np.log(rms)))

        options = itertools.product(POWERS if kind is None else [kind], _SHARES[:0:-1])
        best = min((cls(own, share, unit) for own, share in options), key=loss)
        return best if loss(best) < loss(cls()) - _UNEVEN / 16 else cls()


def _sample(values: Floats, known: Booleans) -> Floats:
    """A fixed sample of the known pixels."""
    stride = max(1, known.size // 2**17) | 1
    return values.flat[::stride][known.flat[::stride]]


def _local_variance(sizes: Floats, known: Booleans, width: float) -> Floats:
    """The squared mean of |x| around each pixel, which single bright pixels hardly move."""
    top, bottom = (
        ndimage.gaussian_filter(binned(x, _BIN), width / _BIN, mode="constant", axes=(1, 2))
        for x in (sizes * known, known)
    )
    variance = np.square((top + 1e-9) / (bottom + 1e-9))
    return variance.repeat(_BIN, 1).repeat(_BIN, 2)[:, : known.shape[1], : known.shape[2]]


def _shared_variance(sizes: Floats, known: Booleans, modes: float) -> Floats:
    """The same over all maps, with the smoothing under which each half best predicts the other."""
    levels = (sizes * known).sum(axis=(1, 2)) / np.maximum(known.sum(axis=(1, 2)), 1)
    even = sizes * known / np.maximum(levels, 1e-30)[:, None, None]
    halves = [(even[i::2].sum(axis=0), known[i::2].sum(axis=0, dtype=float)) for i in (0, 1)]

    def smoothed(total: Floats, cover: Floats, width: float) -> Floats:
        top, bottom = (ndimage.gaussian_filter(x, width, mode="constant") for x in (total, cover))
        return np.asarray((top + 0.5) / (bottom + 0.5))

    def loss(width: float) -> float:
        guesses = (smoothed(*half, width) for half in halves[::-1])
        pairs = zip(halves, guesses, strict=True)
        return sum(float(np.sum(total / x + cover * np.log(x))) for (total, cover), x in pairs)

    width = min((0, *(2**n / np.sqrt(modes) for n in range(4))), key=loss)
    total, cover = np.sum(halves, axis=0)
    return np.square(smoothed(total, cover, width)).astype(np.float32)
