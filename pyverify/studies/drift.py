"""Can anything tell which modes an instrument has lost, when only a healthy one was trained on?"""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from pyverify.core.estimate import Estimate
from pyverify.core.record import Record, Value
from pyverify.core.seeds import stream
from pyverify.studies.instruments import draw_operator, neighbour_correlation
from pyverify.studies.task import Task

ESSAY_AUC = 0.92
"""The middle of what the essay's column norm scores on banded operators."""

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
        from pyverify.studies.drift_trials import Trials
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
        from pyverify.studies.drift_trials import Trials, area_under_curve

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
