"""Can anything tell which modes an instrument has lost, when only a healthy one was trained on?"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat

from pyverify.core.estimate import Estimate
from pyverify.core.record import Record, Value
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Floats
from pyverify.observability import Observer
from pyverify.studies import instruments
from pyverify.studies.instruments import draw_operator, neighbour_correlation
from pyverify.studies.tasks import Task

ESSAY_AUC = 0.92
"""The middle of what the essay's column norm scores on banded operators."""

_BLOCKS = 20
_MOST_DRIFTED = 4
_TUNING_TRIALS = 4000
_CORRELATIONS = (0.0, 0.25, 0.5, 0.75, 0.95)


class CorrelationPoint(Value):
    """Means over fresh operators of one family, with errors over those operators.

    Attributes:
        correlation: The mean |cosine| between adjacent columns.
    """

    correlation: float
    auc: dict[str, Estimate]


class DriftDetection(Record):
    """Every detector on the same trials. Errors are over trials, for one operator and training.

    Attributes:
        calibration_noise: The standard deviation of each entry of the live operator's estimate.
        correlation: The mean |cosine| between this operator's adjacent columns.
        auc: By detector.
        error_drifted, error_healthy: The estimator's mean absolute error on those modes.
        against_correlation: The two detectors that read the operator, at the same noise.
    """

    kind: Literal["drift"] = "drift"
    calibration_noise: float
    correlation: float
    auc: dict[str, Estimate]
    error_drifted: Estimate
    error_healthy: Estimate
    against_correlation: list[CorrelationPoint]


class DriftTask(Task):
    """The drift experiment.

    Attributes:
        gain: What a drifted mode keeps. 0 is a dead actuator.
        calibration_noise: The default is the noise at which the column norm scores `ESSAY_AUC`,
            on this seed's banded operator and on trials that are used for nothing else.
    """

    kind: Literal["drift"] = "drift"
    operator: Literal["iid", "banded"] = "banded"
    trials: int = Field(400, ge=40, le=100_000)
    gain: float = Field(0.0, ge=0, lt=1)
    calibration_noise: NonNegativeFloat | None = None

    def run(self, device: str | None = None) -> DriftDetection:
        """Train on the healthy instrument, on the CPU, and then let modes drift."""
        from pyverify.studies.ensemble import train_ensemble

        noise = self.calibration_noise
        if noise is None:
            banded = draw_operator(stream(self.seed, "operator"), banded=True)
            tuning = Trials.draw(stream(self.seed, "tuning"), banded, _TUNING_TRIALS, self.gain)
            noise = tuning.noise_for(ESSAY_AUC)
        operator = draw_operator(stream(self.seed, "operator"), banded=self.operator == "banded")
        ensemble = train_ensemble(operator, absence=0, effort=self.effort, seed=self.seed)
        trials = Trials.draw(stream(self.seed, "trials"), operator, self.trials, self.gain)
        members = ensemble.estimate(trials.frames)
        estimates = members.mean(axis=0)
        scores = {
            "matched gain": trials.matched_gain(noise),
            "column norm": trials.column_norm(noise),
            "plain norm": trials.plain_norm(noise),
            "disagreement": members.std(axis=0),
            "residual": trials.residual(estimates),
        }
        errors = np.abs(estimates - trials.states)
        return DriftDetection(
            calibration_noise=noise,
            correlation=neighbour_correlation(operator),
            auc={name: trials.auc(score) for name, score in scores.items()},
            error_drifted=Estimate.from_samples(errors.mean(axis=1, where=trials.drifted)),
            error_healthy=Estimate.from_samples(errors.mean(axis=1, where=~trials.drifted)),
            against_correlation=[self._point(level, noise) for level in _CORRELATIONS],
        )

    def _point(self, correlation: float, noise: float) -> CorrelationPoint:
        rows = []
        for index in range(self.effort.pick(6, 24, 96)):
            rng = stream(self.seed, "correlated operator", index)
            operator = draw_operator(rng, banded=self.operator == "banded", correlation=correlation)
            trials = Trials.draw(rng, operator, 50, self.gain)
            scores = trials.matched_gain(noise), trials.column_norm(noise)
            areas = (area_under_curve(score, trials.drifted) for score in scores)
            rows.append((neighbour_correlation(operator), *areas))
        cosine, ours, theirs = (Estimate.from_samples(column) for column in np.transpose(rows))
        return CorrelationPoint(
            correlation=cosine.value, auc={"matched gain": ours, "column norm": theirs}
        )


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
        blocks = zip(*(np.array_split(x, _BLOCKS) for x in (scores, self.drifted)), strict=True)
        error = Estimate.from_samples([area_under_curve(*block) for block in blocks]).error
        return Estimate(value=area_under_curve(scores, self.drifted), error=error)

    def noise_for(self, auc: float) -> float:
        """The calibration noise at which the column norm has that AUC. 0 if it never does."""

        from scipy import optimize

        def surplus(noise: float) -> float:
            return area_under_curve(self.column_norm(noise), self.drifted) - auc

        return float(optimize.brentq(surplus, 0, 100, xtol=1e-5)) if surplus(0) > 0 else 0.0


def area_under_curve(scores: Floats, positive: Booleans) -> float:
    """The area under the ROC curve, as Mann and Whitney's U. A tie counts as half."""
    from scipy import stats

    u = stats.mannwhitneyu(scores[positive], scores[~positive], method="asymptotic").statistic
    return float(u / positive.sum() / (~positive).sum())
