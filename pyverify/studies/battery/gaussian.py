"""N1, N2, N5 and N8: noise that is Gaussian in each map."""

import math

import numpy as np
from scipy import stats

from pyverify.api.models import model
from pyverify.core.covariance import MatchedFilter
from pyverify.core.estimate import Estimate
from pyverify.core.templates import COMPACT, EXTENDED
from pyverify.information.result import Ceiling
from pyverify.noise.bounds.cumulants import cumulant_norms
from pyverify.studies.battery.check import Check, Runner, agrees, exceeds

_SHAPE = (64, 64)
_MAPS = 1024


def white_noise(runner: Runner) -> Check:
    """N1: every method gives 1, the cumulant norms are 0, and the filter scatters by σ_MF."""
    noise = model("white", shape=_SHAPE)
    exact, ladder = runner.ceiling(noise), runner.ceiling(noise, maps_only=True)
    maps = noise.draw(4 * _MAPS, seed=runner.seed)
    filters = [noise.matched_filter(template) for template in (COMPACT, EXTENDED)]
    variances = [Estimate.from_samples((f(maps) / f.sigma) ** 2) for f in filters]
    norm = max(max(cumulant_norms(noise, matched)) for matched in filters)
    level, rungs = _rungs_stay_at_one(ladder)
    passed = (
        level
        and norm == 0
        and all(agrees(x, 1) for x in [*variances, *(c.lower for c in exact.cells)])
    )
    detail = (
        f"{rungs}; cumulant norms {norm:g}; variance over σ²_MF {variances[0]} and {variances[1]}"
    )
    return Check(name="N1", passed=passed, detail=f"White noise: {detail}")


def red_noise(runner: Runner) -> Check:
    """N2: the same when the spectrum of floorless red noise is estimated from its maps."""
    noise = model("red", shape=_SHAPE)
    ladder = runner.ceiling(noise.draw(_MAPS, seed=runner.seed), beam=noise.beam, periodic=True)
    ratios = [
        Estimate(value=found.sigma_mf, error=found.sigma_mf_error).over(
            Estimate(value=known.sigma_mf)
        )
        for found, known in zip(ladder.cells, runner.ceiling(noise).cells, strict=True)
    ]
    level, rungs = _rungs_stay_at_one(ladder)
    passed = level and all(agrees(ratio, 1, slack=0.005) for ratio in ratios)
    detail = f"{rungs}; σ_MF over the prediction {ratios[0]} and {ratios[1]}"
    return Check(name="N2", passed=passed, detail=f"Red noise, estimated spectrum: {detail}")


def amplitude_mixture(runner: Runner) -> Check:
    """N5: η_wi = E[a²]E[a⁻²], and a floored model tends to the floorless one."""
    noise = model("tilt-amplitude")
    law = stats.truncnorm(-5, 5, loc=5, scale=0.8)
    identity = law.expect(lambda a: a**2) * law.expect(lambda a: a**-2.0)
    floorless = runner.ceiling(noise, "extended")
    floored = [runner.ceiling(model(noise, floor=floor), "extended") for floor in (1, 0.1, 1e-4)]
    gaps = [abs(result.well_inferable - floorless.well_inferable) for result in floored]
    passed = (
        math.isclose(floorless.well_inferable, identity, rel_tol=1e-4)
        and agrees(floorless.lower, identity, slack=1e-3)
        and gaps[0] > gaps[1] > gaps[2]
        and gaps[2] < 2e-4
        and agrees(floored[2].lower.over(floorless.lower), 1)
    )
    detail = (
        f"η_wi = {floorless.well_inferable:.5f} and E[a²]E[a⁻²] = {identity:.5f}; "
        f"a vanishing floor leaves {', '.join(f'{gap:.0e}' for gap in gaps)}"
    )
    return Check(name="N5", passed=passed, detail=f"Amplitude mixture: {detail}")


def band_edge(runner: Runner) -> Check:
    """N8: σ_MF ignores the band edge where there is a floor, and follows it where there is none."""

    def drift(name: str) -> float:
        noise, sigmas = model(name), []
        for edge in (1e-6, 1e-10):
            cut = model(noise, band_edge=edge)
            kept = cut.kept & (cut.beam_power > edge)
            sigmas.append(MatchedFilter(cut.source(COMPACT), cut.mean_spectrum, kept).sigma)
        return sigmas[0] / sigmas[1] - 1

    floored = max(abs(drift(name)) for name in ("red-white", "tilt", "confusion"))
    floorless = min(drift(name) for name in ("red", "anisotropic"))
    detail = f"compact σ_MF moves {floored:.3%} with a floor, and {floorless:.0%} without"
    return Check(
        name="N8", passed=floored < 1e-3 and floorless > 0.2, detail=f"Band edge: {detail}"
    )


def _rungs_stay_at_one(result: Ceiling) -> tuple[bool, str]:
    """A rung may lose a little to the noise of its own fit, but it may never gain."""
    rungs = [rung for cell in result.cells for rung in cell.rungs.values()]
    passed = all(agrees(rung, 1, slack=0.005) and not exceeds(rung, 1) for rung in rungs)
    values = np.array([rung.value for rung in rungs])
    return passed, f"rungs from {values.min():.4f} to {values.max():.4f}"
