"""The multi-frequency matched filter: the best linear unbiased estimator in several bands.

Each mode has a covariance C(k) between the bands, stored as (band, band, ky, kx), and the source
is a vector τ̃(k) across them. With a delta for the source's shape, the filter is the internal
linear combination.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyverify.core.covariance import apply_filter
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.record import Value
from pyverify.core.types import Booleans, Complexes, Floats

Matrices = Floats | Complexes

_SINGULAR = 1e-12


def whitener(covariance: Matrices, kept: Booleans | None = None) -> Matrices:
    """W with W C Wᴴ = 1 between the bands that have each mode, and zeros for the others.

    W is the inverse square root of the correlation matrix, times each band's inverse rms. So it
    ignores the bands' units, treats them alike, and is as smooth in k as C is.

    Raises:
        numpy.linalg.LinAlgError: If some combination of the bands has no noise at some mode.
    """
    matrices, eye = np.moveaxis(covariance, (0, 1), (-2, -1)), np.eye(len(covariance))
    present = np.ones(matrices.shape[:-1], bool) if kept is None else np.moveaxis(kept, 0, -1)
    pairs = present[..., :, None] & present[..., None, :]
    matrices = np.where(pairs, matrices, eye)
    variances = np.diagonal(matrices, axis1=-2, axis2=-1).real
    if not np.all((variances > 0) & (variances < np.inf)):
        raise np.linalg.LinAlgError("a band has no noise at some mode")
    scales = variances**-0.5
    values, vectors = np.linalg.eigh(matrices * scales[..., :, None] * scales[..., None, :])
    if values.min() < _SINGULAR:
        raise np.linalg.LinAlgError("a combination of the bands has no noise at some mode")
    root = (vectors / np.sqrt(values)[..., None, :]) @ vectors.conj().swapaxes(-2, -1)
    return np.ascontiguousarray(np.moveaxis(root * scales[..., None, :] * pairs, (-2, -1), (0, 1)))


def mix(matrices: Matrices, modes: Complexes) -> Complexes:
    """Each mode's matrix (out, band, ky, kx) times its vector (..., band, ky, kx)."""
    mixed = matrices[:, 0] * modes[..., :1, :, :]
    for band in range(1, matrices.shape[1]):
        mixed += matrices[:, band] * modes[..., band : band + 1, :, :]
    return np.asarray(mixed)


def without(grid: Grid, source: Complexes, nulled: Complexes | None) -> Complexes:
    """The part a − b·I_ab/I_bb of a whitened source that no amount of `nulled` can imitate.

    Its squared length is I_aa − I_ab²/I_bb, the information when that amount is unknown.
    """
    if nulled is None:
        return source
    overlap = grid.total((nulled.conj() * source).real).sum()
    return np.asarray(source - nulled * overlap / grid.total(power(nulled)).sum())


@dataclass(frozen=True, eq=False)
class MultiFilter:
    """Â = σ² Σ Re(τ̃ᴴC⁻¹d̃) with σ⁻² = Σ τ̃ᴴC⁻¹τ̃, or the constrained filter if there is a null.

    Call it on maps (..., band, ny, nx) for the amplitude of a source at (ny//2, nx//2).

    Attributes:
        source: The modes (band, ky, kx) of a source of amplitude 1 at pixel (0, 0).
        kept: The modes that each band has. None is all of them.
        nulled: The modes of a source to which the filter must not respond.
    """

    grid: Grid
    source: Complexes
    covariance: Matrices
    kept: Booleans | None = None
    nulled: Complexes | None = None

    @cached_property
    def whitener(self) -> Matrices:
        """W, which turns the modes of the maps into independent ones of unit variance."""
        return whitener(self.covariance, self.kept)

    @cached_property
    def whitened(self) -> Complexes:
        """Wτ̃, less what the nulled source could imitate."""
        nulled = None if self.nulled is None else mix(self.whitener, self.nulled)
        return without(self.grid, mix(self.whitener, self.source), nulled)

    @cached_property
    def information(self) -> float:
        """σ⁻², the Fisher information that Gaussian noise of this covariance would leave."""
        information = float(self.grid.total(power(self.whitened)).sum())
        if not information > 0:
            raise InputError("the source has no power in the usable modes of any band")
        return information

    @property
    def sigma(self) -> float:
        """σ_MF, the standard deviation of Â."""
        return float(self.information**-0.5)

    @cached_property
    def weights(self) -> Floats:
        """The pixel weights w (band, ny, nx), with Â = Σ w·d."""
        modes = mix(self.whitener.conj().swapaxes(0, 1), self.whitened) / self.information
        return np.roll(self.grid.inverse(modes), self.grid.centre, axis=(-2, -1))

    def __call__(self, maps: Floats) -> Floats:
        """Â for each map."""
        return apply_filter(self.weights, maps)


class BandGain(Value):
    """What the linear filter gains by joining the bands. Gains are factors in variance.

    Attributes:
        sigma_single: The matched filter's error on the amplitude from each band alone, or None
            where the source is not in that band.
        best_band: The index, from 0, of the band with the least error.
        gain: What all the bands together gain over that one, with nothing nulled. It is 1 or more.
        null_cost: The factor by which the null raises the variance, if there is one.
    """

    sigma_single: list[float | None]
    best_band: int
    gain: float
    null_cost: float | None = None

    @classmethod
    def of(cls, matched: MultiFilter) -> Self:
        """For that filter's source and covariance."""
        grid, variances = matched.grid, np.einsum("bbyx->byx", matched.covariance).real
        kept = True if matched.kept is None else matched.kept
        single = grid.total(kept * power(matched.source) / np.where(kept, variances, 1))
        joint = grid.total(power(mix(matched.whitener, matched.source))).sum()
        return cls(
            sigma_single=[float(x**-0.5) if x > 0 else None for x in single],
            best_band=int(single.argmax()),
            gain=joint / single.max(),
            null_cost=None if matched.nulled is None else joint / matched.information,
        )
