"""Trials in which hidden modes lose their gain, and detectors that rank the modes by suspicion."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, stats

from pyverify.core.estimate import Estimate
from pyverify.core.types import Booleans, Floats
from pyverify.observability import Observer
from pyverify.studies import instruments

BLOCKS = 20
_MOST_DRIFTED = 4


@dataclass(frozen=True, eq=False)
class Trials:
    """The first axis is the trial. No detector reads `drifted`, `states` or `gains`.

    Attributes:
        operator: The healthy one.
        drifted: From one to four modes a trial.
        scatter: The calibration's error in each entry of the live operator, with unit variance.
    """

    operator: Floats
    drifted: Booleans
    gains: Floats
    states: Floats
    frames: Floats
    scatter: Floats

    @classmethod
    def draw(cls, rng: np.random.Generator, operator: Floats, count: int, gain: float) -> Self:
        """Trials whose drifted modes keep that `gain`."""
        order = rng.random((count, instruments.MODES)).argsort(axis=1)
        drifted = order < rng.integers(1, _MOST_DRIFTED + 1, (count, 1))
        gains, states = np.where(drifted, gain, 1), instruments.draw_states(rng, count)
        frames = instruments.measure(rng, operator, gains * states)
        scatter = rng.standard_normal((count, *operator.shape))
        return cls(operator, drifted, gains, states, frames, scatter)

    def live(self, calibration_noise: float) -> Floats:
        """The noisy estimate of each trial's live operator."""
        return self.operator * self.gains[:, None] + calibration_noise * self.scatter

    def column_norm(self, calibration_noise: float) -> Floats:
        """The essay's detector: minus the norm of the Jacobian's column, √(4 Σ A²y)."""
        squares = np.einsum("nij,ni->nj", self.live(calibration_noise) ** 2, self.frames.clip(0))
        return np.asarray(-2 * np.sqrt(squares))

    def plain_norm(self, calibration_noise: float) -> Floats:
        """A control: minus the norm of the operator's own column, which ignores the frame."""
        return np.asarray(-np.linalg.norm(self.live(calibration_noise), axis=1))

    def matched_gain(self, calibration_noise: float) -> Floats:
        """Our detector, `Observer.drift`."""
        observer = Observer(self.operator, kind="intensity", noise=instruments.NOISE)
        return np.array([observer.drift(live).score for live in self.live(calibration_noise)])

    def residual(self, estimates: Floats) -> Floats:
        """The part of y − (Ax̂)² that lies along each column of the healthy Jacobian at x̂."""
        fields = np.einsum("ij,nj->ni", self.operator, estimates)
        jacobians = fields[:, :, None] * self.operator
        along = np.einsum("nij,ni->nj", jacobians, self.frames - fields**2)
        return np.asarray(np.abs(along) / np.linalg.norm(jacobians, axis=1))

    def auc(self, scores: Floats) -> Estimate:
        """The chance that a drifted mode outscores a healthy one, over all trials together.

        The error comes from the scatter between blocks of trials.
        """
        blocks = zip(*(np.array_split(x, BLOCKS) for x in (scores, self.drifted)), strict=True)
        error = Estimate.from_samples([area_under_curve(*block) for block in blocks]).error
        return Estimate(value=area_under_curve(scores, self.drifted), error=error)

    def noise_for(self, auc: float) -> float:
        """The calibration noise at which the column norm has that AUC. 0 if it never does."""

        def surplus(noise: float) -> float:
            return area_under_curve(self.column_norm(noise), self.drifted) - auc

        return float(optimize.brentq(surplus, 0, 100, xtol=1e-5)) if surplus(0) > 0 else 0.0


def area_under_curve(scores: Floats, positive: Booleans) -> float:
    """The area under the ROC curve, as Mann and Whitney's U. A tie counts as half."""
    u = stats.mannwhitneyu(scores[positive], scores[~positive], method="asymptotic").statistic
    return float(u / positive.sum() / (~positive).sum())
