"""The score estimator, with the ladder's best rung as the score ŝ.

τᵀŝ(d − Aτ) is the slope of the log likelihood of A. The estimate is the mean of that likelihood
(Pitman's estimator), which is the slope's root where there is one peak, and is steady where there
are several. The filter's source is subtracted first and the rest never sees the amplitude, so the
estimate shifts exactly with the source. Its bias is one constant, which noise maps calibrate.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import integrate, interpolate, special

from pyverify.core.beams import Image
from pyverify.core.effort import Effort
from pyverify.core.progress import track
from pyverify.core.templates import ImageTemplate, Template
from pyverify.core.types import Floats, Integers
from pyverify.estimators.base import Arrays, Card, Estimator, prefixed, under
from pyverify.estimators.whitening import Whitener, in_pieces
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.simulated import ModelBench
from pyverify.noise.samples import ModelSample, Sample, Split, StoredSample
from pyverify.score.fields import Score
from pyverify.score.ladder import fit_scores

_SHIFTS = (-2.6, -1.3, 0.0, 1.3, 2.6)
"""Where the score is evaluated, in σ_MF from the filter's value."""

_LINE = np.linspace(-5, 5, 801)
_PIECE_PIXELS = 2**14
_STORED_PIXELS = 2**26


@dataclass(eq=False, repr=False)
class ScoreEstimator(Estimator):
    """Â = y + gain·δ − offset, for the linear filter's output y and the score's correction δ.

    Attributes:
        gain: Fitted on noise. It is near 1 where the score helps, and near 0 where it does not.
    """

    weights: Floats
    whitener: Whitener
    score: Score
    gain: float = 1.0
    offset: float = 0.0
    shifts = True

    @classmethod
    def fit(cls, card: Card, bench: Bench, device: str | None) -> Self:
        """Climb the ladder on the bench's noise, and calibrate on maps that it did not fit."""
        effort = Effort(card.effort)
        whitener = Whitener.of(bench, centred=isinstance(bench, ModelBench))
        held: Integers
        sample: Sample
        template: Template
        if isinstance(bench, ModelBench) and bench.periodic:
            sample, template = ModelSample.of(bench.model, card.seed), bench.template
            split, held = (
                sample.splits(effort, card.seed)[0],
                np.arange(effort.pick(768, 1536, 6144)),
            )
        else:
            sample, split = _stored(bench, whitener)
            template = ImageTemplate(card.template, Image(whitener.grid.inverse(whitener.template)))
            held = split.validate
        (fitted,) = fit_scores(
            sample, [template], effort=effort, seed=card.seed, device=device, splits=[split]
        )
        estimator = cls(card, bench.weights, whitener, fitted.score(0))
        estimator._calibrate(bench, held)
        return estimator

    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes."""
        linear, correction = in_pieces(self._parts, maps, _PIECE_PIXELS).T
        return np.asarray(linear + self.gain * correction - self.offset)

    def _parts(self, maps: Floats) -> Floats:
        """y and δ, (n, 2)."""
        whitener, linear = self.whitener, np.einsum("nyx,yx->n", maps, self.weights)
        norm, grid = whitener.information**0.5, whitener.grid
        unit, modes = whitener.template / norm, whitener(maps)
        modes -= grid.total((modes * unit.conj()).real)[:, None, None] * unit
        scores = [
            grid.total((self.score((modes - shift * unit)[:, None])[:, 0] * unit.conj()).real)
            for shift in _SHIFTS
        ]
        log_likelihoods = np.stack(scores, 1) @ _integrals().T
        return np.column_stack([linear, special.softmax(log_likelihoods, axis=1) @ _LINE / norm])

    def _calibrate(self, bench: Bench, held: Integers) -> None:
        blocks = np.array_split(held, -(-len(held) // len(bench.blocks()[0])))
        parts = [
            in_pieces(self._parts, bench.read(block), _PIECE_PIXELS)
            for block in track(blocks, "Calibrating", len(blocks))
        ]
        linear, correction = np.concatenate(parts).T
        # The last term makes a correction that is only rounding error count for nothing.
        spread = correction.var(ddof=1) + (1e-3 * bench.sigma) ** 2
        self.gain = float(np.clip(-np.cov(linear, correction)[0, 1] / spread, 0, 1.5))
        errors = linear + self.gain * correction
        # The filter's mean is better known than these maps show it: a control variate.
        excess = linear.mean() - bench.filter_mean()
        self.offset = float(errors.mean() - np.polyfit(linear, errors, 1)[0] * excess)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The filter, the whitener, the rungs and the calibration."""
        settings, arrays = self.score.state()
        arrays |= {"weights": self.weights} | prefixed("whitener", self.whitener.state())
        return settings | {"gain": self.gain, "offset": self.offset}, arrays

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """From those."""
        settings, whitener = card.settings, Whitener(**under("whitener", arrays))
        score = Score.restore(whitener.grid, settings, arrays, device)
        calibration = float(settings["gain"]), float(settings["offset"])
        return cls(card, arrays["weights"], whitener, score, *calibration)


@cache
def _integrals() -> Floats:
    """The matrix from the score at `_SHIFTS` to its integral along `_LINE`, by a natural spline."""
    spline = interpolate.CubicSpline(_SHIFTS, np.eye(len(_SHIFTS)), bc_type="natural")
    inside = np.clip(_LINE, _SHIFTS[0], _SHIFTS[-1])
    values = spline(inside) + spline(inside, 1) * (_LINE - inside)[:, None]
    return np.asarray(integrate.cumulative_trapezoid(values, _LINE, axis=0, initial=0))


def _stored(bench: Bench, whitener: Whitener) -> tuple[StoredSample, Split]:
    """The whitened maps in memory. The last third makes the choices, and calibrates."""
    count = min(len(bench), max(64, _STORED_PIXELS // bench.grid.size), 2**14)
    modes = np.concatenate([whitener(maps).astype(np.complex64) for _, maps in bench.stream(count)])
    sample = StoredSample(
        grid=whitener.grid,
        kept=whitener.gains[None] > 0,
        sources=lambda _: whitener.template[None],
        modes=modes[:, None],
        groups=bench.groups[:count],
        fade=None,
        block=None,
        weights=None,
    )
    fit, validate = np.split(np.arange(count), [2 * count // 3])
    return sample, Split(fit, validate, validate[:0])
