"""A certification, a trained estimator and a registration, in words and tables."""

import numpy as np

from pyverify.core.estimate import Estimate
from pyverify.core.summary import Summary, Table
from pyverify.estimators.base import Card
from pyverify.estimators.certification.registration import Registration
from pyverify.estimators.certification.result import Certification

REFERENCES = {
    "ensemble": "matched filter",
    "weight_map": "with a weight map, at A = 0",
    "oracle": "oracle filter",
    "cramer_rao": "Cramér–Rao floor",
    "complete_data": "complete-data floor",
}
_ROWS = 6


def summarise(result: Certification) -> Summary:
    """The curves at a few amplitudes, the references, the findings, and the verdict."""
    title = (
        f"Certification of {result.estimator} on {result.noise}, {result.template} "
        f"({result.count:,} maps, seed {result.seed})"
    )
    parts = [_curves(result), _references(result), _findings(result)]
    return Summary(title, [*parts, f"{result.verdict}: {result.sentence}"], result.notes)


def summarise_card(card: Card, path: str) -> Summary:
    """What was trained, and what to do next."""
    rows = [("maps", f"{card.shape[0]} × {card.shape[1]} px"), ("σ_MF", f"{card.sigma_mf:.5g}")]
    if card.loss:
        rows.append(("loss", card.loss))
    if card.design_ratio is not None:
        rows.append(("design ratio σ_MF/std(A)", f"{card.design_ratio:.3g}"))
    if card.cutouts_used:
        rows.append(("cutouts that certify will leave out", f"{card.cutouts_used:,}"))
    title = (
        f"The {card.kind} estimator for {card.noise}, {card.template} ({card.effort} effort, "
        f"seed {card.seed})"
    )
    advice = f"Saved as {path}. Its gain is not measured yet: give that file to `pyverify certify`."
    return Summary(title, [Table(("", "value"), rows), advice], card.notes)


def summarise_registration(terms: Registration, path: str) -> Summary:
    """What was fixed."""
    rule, injected = terms.rule, terms.amplitudes
    unit = " σ_MF" if injected.in_sigma else ""
    rows = [
        ("ceiling, at least", f"{terms.lower} ({terms.lower.method})"),
        (
            "ceiling, at most",
            f"{terms.upper} ({terms.upper.method})" if terms.upper else "not known",
        ),
        (
            "band rule",
            f"|g| + {rule.errors:g} SE < {rule.bias:g} σ_MF, |g′| + {rule.errors:g} SE < "
            f"{rule.slope:g}",
        ),
        ("amplitudes", f"{injected.steps} from {injected.low:g} to {injected.high:g}{unit}"),
        ("maps", f"{terms.count:,}, seed {terms.seed}"),
        ("digest", terms.digest),
    ]
    advice = (
        f"Publish {path} or its digest now, and give it to `pyverify certify --registration` "
        "after training."
    )
    return Summary(
        f"Registration for {terms.noise}, {terms.template}", [Table(("", "value"), rows), advice]
    )


def _curves(result: Certification) -> Table:
    curves, sigma = result.curves, result.sigma_mf
    columns = (
        (curves.bias, curves.bias_error, sigma),
        (curves.variance, curves.variance_error, sigma**2),
        (curves.slope, curves.slope_error, 1),
        (curves.advantage, curves.advantage_error, 1),
    )
    rows = [
        [
            f"{curves.amplitude[i]:.4g}",
            *(
                str(Estimate(value=round(x[i] / unit, 6), error=round(e[i] / unit, 6)))
                for x, e, unit in columns
            ),
        ]
        for i in np.unique(np.linspace(0, len(curves.amplitude) - 1, _ROWS).round().astype(int))
    ]
    return Table(("amplitude", "bias / σ_MF", "variance / σ²_MF", "slope", "advantage"), rows)


def _references(result: Certification) -> Table:
    rows = []
    for name, label in REFERENCES.items():
        variance = getattr(result.references, name)
        cells = (
            ("not known", "")
            if variance is None
            else (f"{variance:.4g}", f"{variance / result.sigma_mf**2:.4g}")
        )
        rows.append((label, *cells))
    return Table(("reference", "variance", "/ σ²_MF"), rows)


def _findings(result: Certification) -> Table:
    band, unbiased, attribution, upper = (
        result.band,
        result.unbiased,
        result.attribution,
        result.upper,
    )
    facts = {
        "certified band": "none" if band is None else f"{band[0]:.4g} to {band[1]:.4g}",
        "advantage in the band" if band else "advantage, not certified": result.advantage,
        "upper bound on it": f"{upper} ({upper.method})" if upper else "not known",
        "unbiased on average": unbiased.on_average,
        "unbiased at every amplitude": unbiased.at_every_amplitude,
        "unbiased given the latent": unbiased.given_latent,
        "twin's advantage on the Gaussian surrogate": attribution and attribution.surrogate,
        "difference, from non-Gaussianity": attribution and attribution.difference,
        "design ratio σ_MF/std(A)": result.design_ratio and f"{result.design_ratio:.3g}",
        "registration": result.registration,
    }
    return Table(
        ("finding", "value"), [(label, str(x)) for label, x in facts.items() if x is not None]
    )
