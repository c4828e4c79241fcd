"""Both ends of the bracket, each as a small gap from a test function whose value is known.

Two chains start from the true sources, with averaged scores a and b. E[ab] ≥ I by Jensen, however
badly they mix. Two more start from the prior, with scores c and d, and are a test function. With a
control f of known rung R, and since each chain from the truth has the true score as its mean:

    upper = R + E[(a − f)(b − f)]        lower = upper − E[(a − c)(b − d)]
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats
from pyverify.information.chains.sampler import SourceSampler
from pyverify.information.matched_filter import MatchedFilter

_TYPICAL_COUPLING = 1000


@dataclass(frozen=True)
class Control:
    """A test function of the whitened modes, and its rung as measured on other maps."""

    score: Callable[[Complexes], Complexes]
    rung: Estimate


MATCHED_FILTER = Control(lambda modes: modes, Estimate(value=1))


@dataclass(frozen=True)
class Bracket:
    """Bounds on η for one source."""

    lower: Estimate
    upper: Estimate


def chain_bracket(
    sampler: SourceSampler,
    filters: Sequence[MatchedFilter],
    controls: Sequence[Control],
    *,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
) -> list[Bracket]:
    """The bracket for each filter's source. A better control gives smaller errors."""
    maps, sweeps = effort.pick((12, 96), (32, 400), (48, 1200))
    crowding = 128**2 / sampler.grid.size
    maps = round(maps * np.clip(crowding, 0.5, 16))
    slowness = max(1, sampler.coupling.size / _TYPICAL_COUPLING) * max(1, 0.5 / crowding)
    sweeps = max(8, round(sweeps / slowness))
    whitening = np.sqrt(filters[0].precision)
    colouring = filters[0].kept * np.sqrt(filters[0].spectrum)

    def gaps(index: int) -> Floats:
        rng = stream(seed, "chains", index)
        truth = sampler.draw(rng)
        modes = sampler.observe(truth, rng)
        a, b = (colouring * sampler.score(modes, truth, rng, sweeps, sweeps // 4) for _ in range(2))
        c, d = (
            colouring * sampler.score(modes, sampler.draw(rng), rng, sweeps, sweeps // 4)
            for _ in range(2)
        )
        rows = []
        for matched, control in zip(filters, controls, strict=True):
            f = control.score(whitening * sampler.centred(modes))
            above = np.sum(matched.band * ((a - f) * (b - f).conj()).real)
            width = (
                np.sum(matched.band * ((a - c) * (b - d).conj() + (a - d) * (b - c).conj()).real)
                / 2
            )
            rows.append((above - width, above))
        return np.array(rows)

    results = np.array(list(track(thread_map(gaps, range(maps)), "Running posterior chains", maps)))
    # The bracket's width cannot be negative, though its estimate can.
    results[..., 0] -= np.maximum((results[..., 0] - results[..., 1]).mean(axis=0), 0)
    return [
        Bracket(*(_plus(control.rung, Estimate.from_samples(gap)) for gap in results[:, index].T))
        for index, control in enumerate(controls)
    ]


def _plus(first: Estimate, second: Estimate) -> Estimate:
    return Estimate(value=first.value + second.value, error=math.hypot(first.error, second.error))
