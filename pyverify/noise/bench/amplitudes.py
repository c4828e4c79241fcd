"""Ranges of amplitude as users type them: `0:120:41`, or `0:6sigma:41` in units of σ_MF."""

import math
import re
from typing import Self

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.record import Parameters
from pyverify.core.types import Floats

DEFAULT_AMPLITUDES = "0:6sigma:41"
DEFAULT_PRIOR = "0:6sigma"
MIN_STEPS, MAX_STEPS = 4, 1001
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
