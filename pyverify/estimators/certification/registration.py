"""The terms of a certification, and a registration that fixes them before any training."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field

from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound
from pyverify.core.record import Parameters, Record, checksum
from pyverify.core.templates import Template
from pyverify.core.types import Floats
from pyverify.data.dataset import Reading
from pyverify.estimators.certification.measurement import MAX_STEPS, MIN_STEPS
from pyverify.estimators.certification.result import RangeRule
from pyverify.estimators.certification.table import Predictions
from pyverify.noise.bench.base import Bench
from pyverify.noise.interface import Noise

DEFAULT_AMPLITUDES = "0:6sigma:41"
JITTERED_AMPLITUDES = "0:6sigma:13"
DEFAULT_PRIOR = "0:6sigma"
_SIGMA = re.compile(r"\s*(sigma|σ)\s*$", re.IGNORECASE)


class Amplitudes(Parameters):
    """`steps` even values from `low` to `high`, in σ_MF or else in the template's amplitude."""

    low: float
    high: float
    steps: int
    in_sigma: bool

    @classmethod
    def parse(cls, text: str, default_steps: int = 41) -> Self:
        """From `LOW:HIGH:STEPS` or `LOW:HIGH`. `sigma` after HIGH is the unit of both ends."""
        parts = str(text).split(":")
        try:
            low, high = (float(_SIGMA.sub("", part)) for part in parts[:2])
            (steps,) = map(int, parts[2:] or [str(default_steps)])
        except ValueError:
            raise InputError(
                f"cannot read {text!r} as LOW:HIGH:STEPS, such as 0:120:41 or 0:6sigma:41", text
            ) from None
        in_sigma = bool(_SIGMA.search(parts[1]))
        if not -math.inf < low < high < math.inf or (_SIGMA.search(parts[0]) and not in_sigma):
            raise InputError(
                f"in {text!r}, LOW and HIGH must be finite, rising and in one unit", text
            )
        if not MIN_STEPS <= steps <= MAX_STEPS:
            raise InputError(
                f"a slope needs from {MIN_STEPS} to {MAX_STEPS} amplitudes, not {steps}", text
            )
        return cls(low=low, high=high, steps=steps, in_sigma=in_sigma)

    def values(self, sigma: float) -> Floats:
        """In the template's amplitude, for that σ_MF."""
        return np.linspace(self.low, self.high, self.steps) * (sigma if self.in_sigma else 1)


class Registration(Record):
    """Publish its `digest`, or the file, to show later that the terms did not move.

    Attributes:
        created: The time, in UTC, by the clock of the machine that wrote it.
        noise_digest: Identifies the model's parameters, or a sample of the maps' values.
        source_moments: The source's sum, norm and peak, which identify template and beam.
        lower, upper: The bracket on the ceiling.
        seed: Of the ceiling and of the test maps.
        digest: The SHA-256 of all the other fields.
    """

    kind: Literal["registration"] = "registration"
    created: str
    noise: str
    template: str
    noise_digest: str
    source_moments: tuple[float, float, float]
    lower: Bound
    upper: Bound | None
    effort: str
    rule: RangeRule
    amplitudes: Amplitudes
    count: int
    seed: int
    cutout: int | None
    region: str | None
    jitter: str | None = Field(default=None, exclude_if=lambda given: given is None)
    read: Reading | None = Field(default=None, exclude_if=lambda given: given is None)
    digest: str = ""

    def expected_digest(self) -> str:
        """What `digest` is unless the file was edited."""
        return checksum(self.model_dump(mode="json", exclude={"digest"}))


@dataclass(frozen=True)
class TrialPlan:
    """The options that a registration fixes. None is an option that was not given."""

    count: int | None
    amplitudes: Amplitudes | None
    cutout: int | None
    region: str | None
    seed: int | None
    jitter: str | None


def follow(
    registered: Registration, given: TrialPlan, noise: Noise, template: Template
) -> TrialPlan:
    """The registered options, once it is clear that nothing given contradicts them."""
    if registered.noise_digest not in noise.digests:
        raise InputError(f"this noise is not the one that was registered, {registered.noise}")
    moments = registered.source_moments
    if not np.allclose(source_moments(noise, template), moments, rtol=1e-6, atol=1e-6 * moments[1]):
        raise InputError(
            f"this template and beam are not those that were registered, {registered.template}"
        )
    for name, value in vars(given).items():
        if value is not None and value != getattr(registered, name):
            raise InputError(f"the registration fixes --{name}, so leave that option out", value)
    return TrialPlan(**{name: getattr(registered, name) for name in vars(given)})


def check_registered_table(table: Predictions, registered: Registration, bench: Bench) -> None:
    """Refuse predictions on other maps or amplitudes than were registered."""
    wanted = registered.amplitudes.values(bench.sigma)
    same = wanted.shape == table.amplitudes.shape and np.allclose(
        table.amplitudes, wanted, atol=0.01 * bench.sigma
    )
    count = registered.count if bench.drawn else min(registered.count, len(bench))
    if not same or not np.array_equal(table.maps, np.arange(count)):
        raise InputError(
            f"the registration asks for maps 0 to {count - 1} at {len(wanted)} amplitudes from "
            f"{wanted[0]:.6g} to {wanted[-1]:.6g}, and the table has others"
        )


def source_moments(noise: Noise, template: Template) -> tuple[float, float, float]:
    """The source's sum, norm and peak."""
    image = noise.source(template)
    return float(image.sum()), float(np.linalg.norm(image)), float(image.max())
