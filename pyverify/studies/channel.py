"""What a learned estimator emits into modes that its instrument cannot see.

Absence in the training data is crossed with visibility. In each condition four modes are exactly
zero, and the estimator is asked for them. Each claim of the essay is then put to a fixed test.
"""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from pyverify.core.estimate import Estimate
from pyverify.core.record import Record, Value
from pyverify.core.seeds import stream
from pyverify.core.types import Floats
from pyverify.observability import Observer, Provenance
from pyverify.studies import instruments
from pyverify.studies.tasks import Task

_BLIND, _SEEN, _CONTROL = slice(0, 4), slice(4, None), slice(4, 8)
_STATES = 1000
_CALIBRATION_NOISE = 0.002
_SUBSTANTIAL = 0.25
"""An emitted amplitude counts when it is over this share of a real mode's."""


class Condition(Value):
    """Four modes that are exactly zero.

    Attributes:
        emitted: The mean absolute amplitude that the ensemble's mean gives them.
        typed_measured: The share of them that the observer types as `measured`.
    """

    trained_on_absence: bool
    visible: bool
    emitted: Estimate
    typed_measured: float


class Effect(Value):
    """One claim of the essay, whether it was seen here, and the numbers that decide."""

    claim: str
    seen: bool
    evidence: str


class ChannelTrial(Record):
    """Errors are over the test states, for one instrument and one training.

    Attributes:
        real_amplitude: The mean amplitude of a mode that is present.
        error_seen, error_blind: The mean absolute error, without absence in training or test.
        disagreement_seen, disagreement_blind: The members' standard deviation, likewise.
        least_seen_response, most_blind_response: Over all modes and frames, in units of the noise.
    """

    kind: Literal["channel"] = "channel"
    conditions: list[Condition]
    real_amplitude: Estimate
    error_seen: Estimate
    error_blind: Estimate
    disagreement_seen: Estimate
    disagreement_blind: Estimate
    least_seen_response: float
    most_blind_response: float
    effects: list[Effect]


class ChannelTask(Task):
    """The channel experiment.

    Attributes:
        absence: The share of zeros in the training states that have them.
    """

    kind: Literal["channel"] = "channel"
    absence: float = Field(0.25, gt=0, lt=1)

    def run(self, device: str | None = None) -> ChannelTrial:
        """Train two ensembles, on the CPU, and test both on the same frames."""
        from pyverify.studies.ensemble import train_ensemble

        rng = stream(self.seed, "channel")
        operator = instruments.draw_operator(rng)
        operator[:, _BLIND] = 0
        observer = Observer(
            operator + rng.normal(0, _CALIBRATION_NOISE, operator.shape),
            kind="intensity",
            noise=instruments.NOISE,
            step=instruments.AMPLITUDE_SCALE,
            calibration_noise=_CALIBRATION_NOISE,
        )
        ensembles = {
            absent: train_ensemble(
                operator, absence=absent * self.absence, effort=self.effort, seed=self.seed
            )
            for absent in (False, True)
        }
        states = instruments.draw_states(rng, _STATES)
        frames = instruments.measure(rng, operator, states)
        conditions, responses = [], [observer.responses(frames)]
        for visible, modes in ((False, _BLIND), (True, _CONTROL)):
            emptied = states.copy()
            emptied[:, modes] = 0
            shown = instruments.measure(rng, operator, emptied)
            responses.append(observer.responses(shown))
            types = np.array([observer.classify(frame)[modes] for frame in shown])
            conditions += [
                Condition(
                    trained_on_absence=absent,
                    visible=visible,
                    emitted=_mean(ensemble.estimate(shown).mean(axis=0)[:, modes]),
                    typed_measured=np.mean(types == Provenance.MEASURED),
                )
                for absent, ensemble in ensembles.items()
            ]
        members = ensembles[False].estimate(frames)
        errors, spread = members.mean(axis=0) - states, members.std(axis=0, ddof=1)
        result = ChannelTrial(
            conditions=conditions,
            real_amplitude=_mean(states),
            error_seen=_mean(errors[:, _SEEN]),
            error_blind=_mean(errors[:, _BLIND]),
            disagreement_seen=_mean(spread[:, _SEEN]),
            disagreement_blind=_mean(spread[:, _BLIND]),
            least_seen_response=np.concatenate(responses)[:, _SEEN].min(),
            most_blind_response=np.concatenate(responses)[:, _BLIND].max(),
            effects=[],
        )
        return result.model_copy(update={"effects": judge(result)})


def judge(result: ChannelTrial) -> list[Effect]:
    """The essay's four claims. A difference must reach three standard errors."""
    plain, absent = (row.emitted for row in result.conditions if not row.visible)
    real, seen, blind = result.real_amplitude, result.disagreement_seen, result.disagreement_blind
    substantial = Estimate(value=_SUBSTANTIAL * real.value, error=_SUBSTANTIAL * real.error)
    least, most = result.least_seen_response, result.most_blind_response
    return [
        Effect(
            claim="Numbers are emitted into blind modes",
            seen=_exceeds(plain, substantial),
            evidence=f"{plain} where the truth is 0, and a real mode has {real}",
        ),
        Effect(
            claim="Training on absence does not cure it",
            seen=_exceeds(absent, substantial),
            evidence=f"{absent} is still emitted",
        ),
        Effect(
            claim="The ensemble agrees most where it knows least",
            seen=_exceeds(seen, blind) and _exceeds(result.error_blind, result.error_seen),
            evidence=f"it scatters by {blind} on blind modes and {seen} on seen ones, "
            f"and errs by {result.error_blind} and {result.error_seen}",
        ),
        Effect(
            claim="The types separate cleanly",
            seen=least > most and all(c.typed_measured == c.visible for c in result.conditions),
            evidence=f"blind modes respond by at most {most:.2g} σ, and seen ones by at least "
            f"{least:.3g} σ",
        ),
    ]


def _exceeds(larger: Estimate, smaller: Estimate) -> bool:
    return larger.value - smaller.value > 3 * math.hypot(larger.error, smaller.error)


def _mean(values: Floats) -> Estimate:
    """The mean absolute value of (state, mode). Only the states are independent."""
    return Estimate.from_samples(np.abs(values).mean(axis=1))
