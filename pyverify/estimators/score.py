"""The score estimator: the mean of the likelihood that the ladder's best rung gives.

For a fitted score ŝ, τᵀŝ(d − Aτ) is the slope of the log likelihood of A. The estimate is the mean
of that likelihood (Pitman's estimator), which is the slope's root where there is one peak, and is
steady where there are several. The filter's source is subtracted first and the rest never sees the
amplitude, so the estimate shifts exactly with the source. Its bias is one constant, which noise
maps calibrate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pyverify.core.covariance import apply_filter
from pyverify.core.effort import Effort
from pyverify.core.grid import power
from pyverify.core.multifilter import without
from pyverify.core.progress import track
from pyverify.core.templates import Template
from pyverify.core.threads import serial_blas, thread_map
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.estimators.base import Arrays, Card, Estimator, Recipe, prefixed, under
from pyverify.estimators.whitening import Whitener, in_pieces
from pyverify.noise.bench.base import Bench
from pyverify.noise.samples import Batch, Sample, Split
from pyverify.score.fields import Score
from pyverify.score.ladder import fit_scores
from pyverify.score.uses import SHIFTS, likelihood_mean

_PIECE_PIXELS = 2**15
_OVERLAP = 4
"""How many times over a field's pixels are shown to the ladder, in cutouts that overlap."""


@dataclass(eq=False, repr=False)
class ScoreEstimator(Estimator):
    """Â = y + gain·δ − offset, for the linear filter's output y and the score's correction δ.

    Attributes:
        gain: Fitted on noise. It is near 1 where the score helps, and near 0 where it does not.
    """

    weights: Floats
    whitener: Whitener
    score: Score
    gain: float = 0.0
    offset: float = 0.0
    shifts = True

    @classmethod
    def fit(cls, card: Card, bench: Bench, recipe: Recipe) -> Self:
        """Climb the ladder on the bench's noise, and calibrate its best rung."""
        effort, whitener = Effort(card.effort), Whitener.of(bench)
        shown = bench.only(np.arange(len(bench))[: _OVERLAP * bench.separate])
        sample = _Whitened(whitener.grid, np.asarray(whitener.gains.any(axis=0)), whitener, shown)
        (fold,) = fit_scores(
            sample, [bench.template], effort=effort, seed=card.seed, device=recipe.device
        )
        estimator = cls(card, bench.weights, whitener, fold.score(0), offset=bench.filter_mean)
        if not estimator.score.is_linear:
            wanted = effort.pick(768, 1536, 6144) * max(1, min(4, 128**2 // bench.grid.size))
            estimator._calibrate(bench.only(np.arange(len(bench))[-wanted:]))
        return estimator

    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes."""
        linear = apply_filter(self.weights, maps) - self.offset
        return (
            linear + self.gain * in_pieces(self._correction, maps, _PIECE_PIXELS)
            if self.gain
            else linear
        )

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The filter, the whitener, the score and the calibration."""
        settings, arrays = self.score.state()
        arrays |= {"weights": self.weights} | prefixed("whitener", self.whitener.state())
        return settings | {"gain": self.gain, "offset": self.offset}, arrays

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """Rebuild the estimator from the settings and the arrays that `state` saved."""
        whitener = Whitener.restore(under("whitener", arrays))
        return cls(
            card,
            arrays["weights"].reshape(card.bands, *card.shape),
            whitener,
            Score.restore(whitener.grid, card.settings, arrays, device),
            float(card.settings["gain"]),
            float(card.settings["offset"]),
        )

    def _correction(self, maps: Floats) -> Floats:
        """δ, from the whitened maps once the filter's source and any nulled one are taken out."""
        grid, modes = self.whitener.grid, self.whitener(maps).astype(np.complex64)
        multiplicity = grid.multiplicity.astype(np.float32)

        def along(unit: Complexes, fields: Complexes) -> Floats:
            return apply_filter((unit * multiplicity).view(np.float32), fields.view(np.float32))

        for unit in self._units:
            modes -= along(unit, modes)[:, None, None, None] * unit
        unit = self._units[0]
        slopes = np.stack([along(unit, self.score(modes - shift * unit)) for shift in SHIFTS], 1)
        return np.asarray(likelihood_mean(slopes) / self.whitener.information**0.5)

    @cached_property
    def _units(self) -> list[Complexes]:
        """The whitened source, and the nulled one if there is one, made orthonormal."""
        grid, nulled = self.whitener.grid, self.whitener.nulled_template
        found = [
            x for x in (without(grid, self.whitener.template, nulled), nulled) if x is not None
        ]
        return [(x / np.sqrt(grid.total(power(x)).sum())).astype(np.complex64) for x in found]

    def _calibrate(self, bench: Bench) -> None:
        def parts(block: Integers) -> Floats:
            maps = bench.read(block)
            return np.stack(
                [bench.filtered(maps), in_pieces(self._correction, maps, _PIECE_PIXELS)], 1
            )

        with serial_blas():
            found = track(thread_map(parts, bench.blocks()), "Calibrating", len(bench.blocks()))
            linear, correction = np.concatenate(list(found)).T
        # The last term makes a correction that is only rounding error count for nothing.
        spread = correction.var(ddof=1) + (1e-3 * bench.sigma) ** 2
        self.gain = float(np.clip(-np.cov(linear, correction)[0, 1] / spread, 0, 1.5))
        errors = linear + self.gain * correction
        # The filter's mean is better known than these maps show it: a control variate.
        excess = linear.mean() - bench.filter_mean
        self.offset = float(errors.mean() - np.polyfit(linear, errors, 1)[0] * excess)


@dataclass(frozen=True, eq=False)
class _Whitened(Sample):
    """A bench's maps as the estimator will see them."""

    whitener: Whitener
    bench: Bench

    def source(self, template: Template) -> Complexes:
        """The ladder asks for the bench's own source, and for a point."""
        bench = self.bench
        point = template is not bench.template
        return self.whitener.centred(
            bench.window.show(bench.point_modes) if point else bench.source
        )

    def nulled(self, template: Template) -> Complexes | None:
        return None if self.whitener.nulled is None else self.whitener.centred(self.whitener.nulled)

    def batch(self, indices: Integers) -> Batch:
        return Batch(self._read(indices))

    def splits(self, effort: Effort, seed: int) -> Sequence[Split]:
        fit, validate = (
            x[np.argsort(self.group(x), kind="stable")] for x in self.bench.split(2 / 3)
        )
        most = max(64, effort.pick(2**21, 2**22, 2**24) // self.grid.size)
        return [Split(fit[: 192 * most], validate[:most], validate[:0])]

    def group(self, indices: Integers) -> Integers:
        return self.bench.groups[indices]

    @cached_property
    def _read(self) -> Callable[[Integers], Complexes]:
        return self.whitener.reader(self.bench)
