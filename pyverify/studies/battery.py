"""The null battery: cases with a known answer, run through the production code."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import special

from pyverify.api.ceiling import ceiling
from pyverify.api.models import single_band
from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.errors import unknown_name
from pyverify.core.estimate import Estimate
from pyverify.core.record import Record, Value
from pyverify.core.templates import COMPACT, EXTENDED
from pyverify.information.result import Ceiling, Cell
from pyverify.noise.bounds.cumulants import cumulant_norms
from pyverify.noise.events import HotPixels, Stamps
from pyverify.noise.laws import Discrete
from pyverify.noise.model import NoiseModel
from pyverify.noise.samples import ModelSample, Split

ERRORS = 4
"""A comparison fails this many errors out. The battery then fails by chance once in 200 runs."""


FALSE_ALARM = 1e-3
"""The chance that sound results fail, however many comparisons they hold."""

# Both values are K. Basu's, arXiv:2609.10475.
_HOT_PIXELS_ETA = 1.21407
_CONFUSION_BEAM_ETA = 3.5688

_SHAPE = (64, 64)
_MAPS = 1024


class Outcome(Value):
    """Whether a check passed, and the numbers behind that."""

    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Runner:
    """Runs ceilings for the checks, and keeps every result for N6."""

    effort: Effort = Effort.STANDARD
    seed: int = 0
    device: str | None = None
    rungs: Sequence[str] | None = None
    results: list[Ceiling] = field(default_factory=list)

    @property
    def small_effort(self) -> Effort:
        """For the small cases, which are precise with less."""
        return self.effort.pick(Effort.QUICK, Effort.QUICK, Effort.STANDARD)

    def ceiling(self, noise: Any, template: Any = None, **options: Any) -> Ceiling:
        """`pyverify.ceiling` with these settings."""
        settings: dict[str, Any] = {
            "effort": self.small_effort,
            "seed": self.seed,
            "device": self.device,
            "rungs": self.rungs,
        }
        self.results.append(ceiling(noise, template, **settings | options))
        return self.results[-1]


def exceeds(estimate: Estimate, value: float) -> bool:
    """Whether the estimate is over the value by more than chance."""
    return estimate.value - ERRORS * estimate.error > value + 1e-9


def agrees(estimate: Estimate, value: float, slack: float = 0) -> bool:
    """Whether the estimate is within chance, and `slack`, of the value."""
    return abs(estimate.value - value) <= ERRORS * estimate.error + slack + 1e-9


class Battery(Record):
    """The outcome of each check that was run."""

    kind: Literal["battery"] = "battery"
    effort: str
    seed: int
    checks: list[Outcome]
    passed: bool


def run_battery(
    *,
    only: Sequence[str] | None = None,
    stored: Sequence[Ceiling] = (),
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
) -> Battery:
    """Run every check, or `only` those named. N6 also audits the `stored` results."""
    for name in only or ():
        if name not in CHECKS:
            raise unknown_name("check", name, sorted(CHECKS))
    runner = Runner(Effort(effort), seed, device, results=list(stored))
    checks = [check(runner) for name, check in CHECKS.items() if not only or name in only]
    return Battery(
        effort=runner.effort.value,
        seed=seed,
        checks=sorted(checks, key=lambda check: check.name),
        passed=all(check.passed for check in checks),
    )


def white_noise(runner: Runner) -> Outcome:
    """N1: every method gives 1, the cumulant norms are 0, and the filter scatters by σ_MF."""
    noise = single_band("white", shape=_SHAPE)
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
    return Outcome(name="N1", passed=passed, detail=f"White noise: {detail}")


def red_noise(runner: Runner) -> Outcome:
    """N2: the same when the spectrum of floorless red noise is estimated from its maps."""
    noise = single_band("red", shape=_SHAPE)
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
    return Outcome(name="N2", passed=passed, detail=f"Red noise, estimated spectrum: {detail}")


def amplitude_mixture(runner: Runner) -> Outcome:
    """N5: η_wi = E[a²]E[a⁻²], and a floored model tends to the floorless one."""
    from scipy import stats

    noise = single_band("tilt-amplitude")
    law = stats.truncnorm(-5, 5, loc=5, scale=0.8)
    identity = law.expect(lambda a: a**2) * law.expect(lambda a: a**-2.0)
    floorless = runner.ceiling(noise, "extended")
    floored = [
        runner.ceiling(single_band(noise, floor=floor), "extended") for floor in (1, 0.1, 1e-4)
    ]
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
    return Outcome(name="N5", passed=passed, detail=f"Amplitude mixture: {detail}")


def band_edge(runner: Runner) -> Outcome:
    """N8: σ_MF ignores the band edge where there is a floor, and follows it where there is none."""

    def drift(name: str) -> float:
        noise, sigmas = single_band(name), []
        for edge in (1e-6, 1e-10):
            cut = single_band(noise, band_edge=edge)
            kept = cut.kept & (cut.beam_power > edge)
            sigmas.append(MatchedFilter(cut.source(COMPACT), cut.mean_spectrum, kept).sigma)
        return sigmas[0] / sigmas[1] - 1

    floored = max(abs(drift(name)) for name in ("red-white", "tilt", "confusion"))
    floorless = min(drift(name) for name in ("red", "anisotropic"))
    detail = f"compact σ_MF moves {floored:.3%} with a floor, and {floorless:.0%} without"
    return Outcome(
        name="N8", passed=floored < 1e-3 and floorless > 0.2, detail=f"Band edge: {detail}"
    )


def _rungs_stay_at_one(result: Ceiling) -> tuple[bool, str]:
    """A rung may lose a little to the noise of its own fit, but it may never gain."""
    rungs = [rung for cell in result.cells for rung in cell.rungs.values()]
    passed = all(agrees(rung, 1, slack=0.005) and not exceeds(rung, 1) for rung in rungs)
    values = np.array([rung.value for rung in rungs])
    return passed, f"rungs from {values.min():.4f} to {values.max():.4f}"


def independent_pixels(runner: Runner) -> Outcome:
    """N3: 10% of the pixels have 6 times the variance."""
    noise = _hot_pixels()
    exact = runner.ceiling(noise).cells[0].lower
    recovered, detail = _recovers(runner.ceiling(noise, maps_only=True), _HOT_PIXELS_ETA)
    passed = recovered and agrees(exact, _HOT_PIXELS_ETA, slack=1e-5)
    return Outcome(
        name="N3", passed=passed, detail=f"I.i.d. pixels: exact {exact.value:.5f}; {detail}"
    )


def any_template(runner: Runner) -> Outcome:
    """N4: with i.i.d. pixels the ladder finds one η, however the source is shaped."""
    bar = np.zeros((9, 9))
    bar[4, 1:8] = 1
    templates = ["compact", "extended", "gaussian:9px", bar]
    cells = runner.ceiling(_hot_pixels(), templates, maps_only=True, rungs=["pointwise"]).cells
    passed = all(agrees(cell.lower.over(cells[0].lower), 1, slack=0.005) for cell in cells)
    detail = ", ".join(str(cell.lower) for cell in cells)
    return Outcome(name="N4", passed=passed, detail=f"I.i.d. pixels, four templates: {detail}")


def smooth_spikes(runner: Runner) -> Outcome:
    """N4b: spikes matter most at low |k|, so the extended source gains more, map by map.

    The beam is as wide as a spike, so the compact source sees the spikes' whole spectrum.
    """
    from pyverify.score.ladder import fit_scores

    width = 2 / FWHM_PER_SIGMA
    height = Discrete(values=(2 / (width * math.sqrt(math.pi)),))
    spikes = Stamps(count=30, width=width, amplitude=height)
    sample = ModelSample.of(
        single_band("white", shape=(64, 64), beam="2px", events={"spikes": spikes}), runner.seed
    )
    split = Split(*np.split(np.arange(8192), [512, 2048]))
    (fold,) = fit_scores(
        sample,
        [COMPACT, EXTENDED],
        rungs=["quadratic"],
        effort=runner.effort,
        seed=runner.seed,
        device=runner.device,
        splits=[split],
    )
    moments = fold.measure(split.evaluate)
    gains = [
        fold.sources.pick(moments, i).values(heads["quadratic"].coefficients)
        - fold.sources.pick(moments, i).values(heads["linear"].coefficients)
        for i, heads in enumerate(fold.heads)
    ]
    compact, lead = Estimate.from_samples(gains[0]), Estimate.from_samples(gains[1] - gains[0])
    detail = f"compact gains {compact}, and extended {lead} more"
    return Outcome(
        name="N4b",
        passed=exceeds(compact, 0) and exceeds(lead, 0),
        detail=f"Smooth spikes: {detail}",
    )


def solvable_confusion(runner: Runner) -> Outcome:
    """N7: the ladder recovers `confusion-beam` at full size, and no rung exceeds it."""
    exact = runner.ceiling("confusion-beam").cells[0].lower
    ladder = runner.ceiling("confusion-beam", maps_only=True, effort=runner.effort)
    recovered, detail = _recovers(ladder, exact.value)
    passed = recovered and agrees(exact, _CONFUSION_BEAM_ETA, slack=1e-4)
    return Outcome(
        name="N7", passed=passed, detail=f"confusion-beam: exact {exact.value:.4f}; {detail}"
    )


def _hot_pixels() -> NoiseModel:
    hot = HotPixels(fraction=0.1, rms=math.sqrt(5))
    return single_band("white", name="hot pixels", shape=(64, 64), events={"hot": hot})


def _recovers(ladder: Ceiling, eta: float) -> tuple[bool, str]:
    """The best rung is within 1% of η, and none is over it."""
    passed = all(
        agrees(cell.lower, eta, slack=0.01 * eta)
        and not any(exceeds(x, eta) for x in cell.rungs.values())
        for cell in ladder.cells
    )
    return passed, "ladder " + " and ".join(str(cell.lower) for cell in ladder.cells)


def audit_ordering(results: Sequence[Ceiling]) -> Outcome:
    """Compare each lower bound with each upper bound of the same model and template, and with 1.

    Single rungs may fall under 1: a test function can be worse than the matched filter.
    """
    comparisons = list(_comparisons(results))
    limit = -special.ndtri(FALSE_ALARM / max(1, len(comparisons)))
    faults = [
        f"{where} ({low} against {high})"
        for where, low, high in comparisons
        if not low.value - high.value <= limit * math.hypot(low.error, high.error) + 1e-9
    ]
    summary = f"Ordering: {len(comparisons)} comparisons at {limit:.1f} errors"
    detail = f"{summary}; {'; '.join(faults[:5])}" if faults else f"{summary}, all in order"
    return Outcome(name="N6", passed=not faults, detail=detail)


def _comparisons(results: Sequence[Ceiling]) -> Iterator[tuple[str, Estimate, Estimate]]:
    """(what would be wrong, the value that must be lower, the value that must be higher)."""
    groups: dict[tuple[object, object], list[tuple[str, Cell]]] = defaultdict(list)
    for number, result in enumerate(results):
        model = json.dumps(result.model, sort_keys=True)
        for position, cell in enumerate(result.cells):
            # Only a model and a name together say what a cell is. Arrays all have one name.
            known = result.model is not None and cell.template != "array" and "image" not in model
            key = (model, cell.template) if known else (number, position)
            groups[key].append((f"{result.noise}, {cell.template}", cell))
    for members in groups.values():
        uppers = [upper for _, cell in members for upper in _uppers(cell)]
        for name, cell in members:
            yield f"{name}: the lower bound is under 1", Estimate(value=1), cell.lower
            lowers = {"the lower bound": cell.lower} | {
                f"the {k} rung": v for k, v in cell.rungs.items()
            }
            for label, lower in lowers.items():
                for upper in uppers:
                    yield f"{name}: {label} is over an upper bound", lower, upper


def _uppers(cell: Cell) -> list[Estimate]:
    closed = [Estimate(value=x) for x in (cell.well_inferable, cell.complete_data) if x is not None]
    return closed + ([cell.upper] if cell.upper else [])


CHECKS: dict[str, Callable[[Runner], Outcome]] = {
    "N1": white_noise,
    "N2": red_noise,
    "N3": independent_pixels,
    "N4": any_template,
    "N4b": smooth_spikes,
    "N5": amplitude_mixture,
    "N7": solvable_confusion,
    "N8": band_edge,
    # Last, so that it sees the results of the others.
    "N6": lambda runner: audit_ordering(runner.results),
}
