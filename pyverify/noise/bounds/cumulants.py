"""What events can give: their share of the power, their visibility, and the weak expansion."""

import math

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.grid import power
from pyverify.core.record import Value
from pyverify.noise.model import NoiseModel

WEAK_LIMIT = 0.1
"""The expansion holds while no whitened cumulant norm, in any direction, is over this."""


class EventSummary(Value):
    """The events of a model, as one source sees them.

    Attributes:
        structured_share: 1 − ⟨S_background/S⟩_f, the events' share of the power in the band.
        significance: The rms over events of one event's matched-filter S/N in the background.
        weak_excess: η − 1 by the weak expansion, or None outside its regime.
        weak_declined: Why there is no `weak_excess`.
    """

    structured_share: float
    significance: float
    weak_excess: float | None = None
    weak_declined: str | None = None


class OutsideWeakRegimeError(ValueError):
    """The weak expansion does not apply to this noise."""


def summarise_events(model: NoiseModel, matched: MatchedFilter) -> EventSummary:
    """Describe the model's events for the filter's source."""
    kept, grid = model.kept, model.grid
    gaussian = model.surrogate().replace(
        events={}, counts=None, clustering=None, floor=model.white_floor
    )
    contrast = np.where(kept, model.event_spectrum / np.where(kept, gaussian.mean_spectrum, 1), 0)
    count = sum(part.expected(grid) for part in model.structure)
    summary = {
        "structured_share": np.sum(matched.band * model.event_spectrum * matched.precision),
        "significance": math.sqrt(grid.total(contrast) / count) if count else 0.0,
    }
    try:
        third, fourth = cumulant_norms(model, matched)
    except OutsideWeakRegimeError as reason:
        return EventSummary(**summary, weak_declined=str(reason))
    return EventSummary(**summary, weak_excess=weak_excess(third, fourth))


def weak_excess(third: float, fourth: float) -> float:
    """η − 1 ≈ ½‖κ₃(t̂)‖² + ⅙‖κ₄(t̂)‖², from those two squared norms."""
    return third / 2 + fourth / 6


def cumulant_norms(model: NoiseModel, matched: MatchedFilter) -> tuple[float, float]:
    """‖κ₃(t̂)‖² and ‖κ₄(t̂)‖²: the whitened cumulants, contracted once with the unit template.

    Shot noise with whitened stamps e_p has κ_m = c_m Σ_p e_p^⊗m. The squared norm is then
    c_m² Σ_pq (t̂·e_p)(t̂·e_q)(e_p·e_q)^(m−1), which is one convolution.

    Raises:
        OutsideWeakRegimeError: A cumulant is unknown, infinite or too large.
    """
    if model.laws:
        raise OutsideWeakRegimeError("the noise is also a mixture")
    grid = model.grid
    stamps = [shape * np.sqrt(matched.precision) for shape in model.event_shapes]
    norms = []
    for order in (3, 4):
        cumulants = [part.pixel_cumulant(grid, order) for part in model.structure]
        known = [value for value in cumulants if value is not None]
        if len(known) < len(cumulants):
            raise OutsideWeakRegimeError("the events are not Poisson copies of one stamp")
        if not np.isfinite(known).all():
            raise OutsideWeakRegimeError(f"the amplitudes have no moment of order {order}")
        by_mode = np.zeros(grid.mode_shape)
        for first, a in zip(known, stamps, strict=False):
            for second, b in zip(known, stamps, strict=False):
                cross = a * b.conj()
                overlap = np.fft.irfft2(cross, grid.shape) ** (order - 1)
                by_mode += first * second * (cross.conj() * np.fft.rfft2(overlap)).real
        if by_mode.max() > WEAK_LIMIT:
            raise OutsideWeakRegimeError("the noise is too far from Gaussian")
        norms.append(float(np.sum(matched.band * by_mode)))
    # Rare, strong events have small norms too, but the series then diverges.
    for part, stamp in zip(model.structure, stamps, strict=False):
        second, fourth = (part.pixel_cumulant(grid, order) or 0.0 for order in (2, 4))
        if fourth * grid.total(power(stamp)) / grid.size > second:
            raise OutsideWeakRegimeError("single events stand out of the noise")
    return norms[0], norms[1]
