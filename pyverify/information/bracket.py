"""The ceiling of any noise: the best of what it knows, and of what the ladder finds in its maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.templates import Template
from pyverify.information.result import Cell, Outlook, Tiers
from pyverify.noise.evidence import Details, Evidence, tightest_lower, tightest_upper
from pyverify.noise.interface import Noise

WORTHWHILE = 1.1
"""The ceiling under which a new estimator hardly repays its cost."""

_ONE = Estimate(value=1)


@dataclass(frozen=True)
class Options:
    """How hard to work, and on what.

    Attributes:
        rungs: The rungs to fit, or None for those of the effort.
        maps_only: Use the ladder alone, whatever else the noise knows.
    """

    effort: Effort = Effort.STANDARD
    seed: int = 0
    device: str | None = None
    rungs: Sequence[str] | None = None
    maps_only: bool = False


def find_cells(noise: Noise, templates: Sequence[Template], options: Options) -> list[Cell]:
    """The tightest bracket on η for each template."""
    effort, seed = options.effort, options.seed
    evidence = [[noise.reference(template, effort, seed)] for template in templates]

    def add(more: Sequence[list[Evidence]]) -> None:
        for own, new in zip(evidence, more, strict=True):
            own += new

    if not options.maps_only:
        add(noise.known(templates, effort, seed))
    if not all(any(found.lower for found in own) for own in evidence):
        from pyverify.score.ladder import climb
        from pyverify.score.uses import find_uses

        sample = noise.sample(templates, effort, seed)
        ladder = climb(sample, templates, options.rungs, effort, seed, options.device)
        add([[found] for found in ladder.evidence])
        if not options.maps_only:
            for number, (own, found) in enumerate(zip(evidence, ladder.evidence, strict=True)):
                if found.lower is not None and found.lower.exceeds_one:
                    own.append(Evidence(details=Details(uses=find_uses(ladder.folds, number))))
            add(noise.refined(templates, ladder.controls, effort, seed))
    return [_cell(x.name, own) for x, own in zip(templates, evidence, strict=True)]


def _cell(template: str, evidence: list[Evidence]) -> Cell:
    lower = tightest_lower(evidence)
    evidence = [_reconciled(found, lower) for found in evidence]
    upper, reasons = tightest_upper(evidence), [found.details.withheld for found in evidence]
    details = Details()
    for found in evidence:
        news = {name: getattr(found.details, name) for name in found.details.model_fields_set}
        if "sigma_mf" in news and details.sigma_mf:
            news |= _remeasured(details, news["sigma_mf"])
        details = details.model_copy(update=news)
    withheld = None if upper else " ".join(filter(None, reasons)) or None
    details = details.model_copy(update={"withheld": withheld})
    tiers = None
    for gaussian in filter(None, (found.surrogate for found in evidence)):
        settled = lower.over(_ONE) == gaussian
        tiers = Tiers(
            covariance=gaussian.over(_ONE),
            higher_order=_ONE if settled else lower.over(gaussian),
            higher_order_upper=_ONE if settled else upper and upper.over(gaussian),
        )
    verdict, advice = _judge(lower, upper, details.one_source)
    return Cell(
        **dict(details),
        template=template,
        lower=lower,
        upper=upper,
        tiers=tiers,
        verdict=verdict,
        advice=advice,
        notes=[note for found in evidence for note in found.notes],
        theorems=list(dict.fromkeys(name for found in evidence for name in found.theorems)),
    )


def _reconciled(found: Evidence, lower: Bound) -> Evidence:
    """The ends of a tight bracket can cross by chance, and the upper one is then raised.

    Past chance, an upper bound that rests on an assumption yields to the lower, which needs none.
    """
    upper = found.upper
    if upper is None or upper.value >= lower.value:
        return found
    if lower.value - upper.value < 2 * math.hypot(lower.error, upper.error):
        return replace(found, upper=upper.model_copy(update={"value": lower.value}))
    if upper.assumes is None:
        return found
    text = f"The {upper.method} gives η ≤ {upper}, which the gain in the maps refutes."
    return Evidence(details=Details(withheld=text))


def _remeasured(details: Details, sigma: float) -> dict[str, float | None]:
    """What changes when σ_MF is measured on the maps. One that is stated as exact stands."""
    if "sigma_mf_error" in details.model_fields_set and not details.sigma_mf_error:
        return {"sigma_mf": details.sigma_mf, "sigma_mf_error": 0.0}
    return {"sigma_peak": details.sigma_peak and details.sigma_peak * sigma / details.sigma_mf}


def _judge(lower: Bound, upper: Bound | None, one_source: float | None) -> tuple[Outlook, str]:
    if upper is not None and upper.value <= 1 + 1e-9:
        return "no gain", "Use the matched filter: no unbiased estimator can beat it in this noise."
    if upper is not None and upper.value < WORTHWHILE:
        return "little to gain", (
            "Use the matched filter: no estimator can make its error more than "
            f"{1 - upper.value**-0.5:.1%} smaller."
        )
    if not lower.exceeds_one:
        return "nothing found", (
            "No gain was found, which is no proof that there is none. Keep the matched filter, "
            "or look again with more data or with --effort thorough."
        )
    if one_source is None:
        return "gain", (
            "To collect the gain, run `pyverify stack MAP --at CATALOGUE` for the mean flux of "
            "faint sources, or `pyverify measure` for the flux of each."
        )
    if one_source < WORTHWHILE:
        return "gain", (
            "Weight each map by its own noise when you stack faint sources, as `pyverify train "
            "mixture-weighted` does. For one bright source, keep the matched filter."
        )
    return "gain", "Fit the filter to each map's own spectrum, as `pyverify train mixture` does."
