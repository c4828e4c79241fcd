"""A certification, a trained estimator and a registration, in words and tables."""

import numpy as np

from pyverify.core.estimate import Estimate
from pyverify.core.summary import Summary, Table
from pyverify.data.dataset import Reading
from pyverify.estimators.base import Card
from pyverify.estimators.certification.registration import Registration
from pyverify.estimators.certification.result import Certification

REFERENCES = {
    "ensemble": "matched filter",
    "weight_map": "the same, with noisy maps weighted down",
    "oracle": "filter that knows each map's spectrum",
    "cramer_rao": "least that the ceiling allows",
    "complete_data": "if only the Gaussian noise were left",
}
_ROWS = 6
_DESIGN_RATIO = "design ratio σ_MF/std(A)"
_TERMS = (
    "σ_MF is the matched filter's error. The advantage is its variance over the estimator's, once "
    "any shrinking of the answers (a slope under 1) is undone. The certified range is where the "
    "bias is under {bias:g} σ_MF and the slope within {slope:g} of 1."
)


def summarise(result: Certification) -> Summary:
    """The verdict, and then the findings, the curves at a few amplitudes and the references."""
    title = (
        f"Certification of {result.estimator} on {result.noise}, {result.template} "
        f"({result.count:,} maps, seed {result.seed})"
    )
    parts: list[Table | str] = [f"{result.verdict}: {result.sentence}", _findings(result)]
    parts += [_curves(result), _references(result), _TERMS.format(**dict(result.rule))]
    parts += [result.upper.assumes] if result.upper and result.upper.assumes else []
    return _with_reading(title, parts, result.notes, result.read)


def summarise_card(card: Card, path: str) -> Summary:
    """What was trained, and what to do next."""
    bands = f"{card.bands} bands of " * (card.bands > 1)
    rows = [("takes maps of", f"{bands}{card.shape[0]} × {card.shape[1]} px"), _filter_error(card)]
    if card.loss:
        rows.append(("loss", card.loss))
    if card.design_ratio is not None:
        rows.append((_DESIGN_RATIO, f"{card.design_ratio:.3g}"))
    if card.cutouts_used:
        rows.append(("cutouts that certify will leave out", f"{card.cutouts_used:,}"))
    title = (
        f"The {card.kind} estimator for {card.noise}, {card.template} ({card.effort} effort, "
        f"seed {card.seed})"
    )
    advice = f"Saved as {path}. Its gain is not measured yet: give that file to `pyverify certify`."
    return _with_reading(title, [advice, Table(("", "value"), rows)], card.notes, card.read)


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
            "an amplitude is certified if",
            f"the bias is under {rule.bias:g} σ_MF and the slope within {rule.slope:g} of 1, by "
            f"{rule.errors:g} errors",
        ),
        ("amplitudes", f"{injected.steps} from {injected.low:g} to {injected.high:g}{unit}"),
        ("maps", f"{terms.count:,}, seed {terms.seed}"),
        ("digest", terms.digest),
    ]
    advice = (
        f"Publish {path} or its digest now, and give it to `pyverify certify --registration` "
        "after training."
    )
    rows += [("jitter", terms.jitter)] if terms.jitter else []
    title = f"Registration for {terms.noise}, {terms.template}"
    return _with_reading(title, [advice, Table(("", "value"), rows)], [], terms.read)


def _with_reading(
    title: str, parts: list[Table | str], notes: list[str], read: Reading | None
) -> Summary:
    if read is None:
        return Summary(title, parts, notes)
    return Summary(title, [*parts, read.table()], [*read.notes, *notes])


def _filter_error(result: Card | Certification) -> tuple[str, str]:
    """σ_MF on the source's peak, in the map's unit. With several bands it is on the amplitude."""
    scale = result.peak or 1
    error = Estimate(value=result.sigma_mf * scale, error=result.sigma_mf_error * scale)
    if result.peak is None:
        return "matched filter's error on the amplitude (σ_MF)", str(error)
    return "matched filter's error on the peak (σ_MF)", f"{error} {result.unit}".strip()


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
            f"{curves.amplitude[i] / sigma:.3g}",
            *(
                str(Estimate(value=round(x[i] / unit, 6), error=round(e[i] / unit, 6)))
                for x, e, unit in columns
            ),
        ]
        for i in np.unique(np.linspace(0, len(curves.amplitude) - 1, _ROWS).round().astype(int))
    ]
    return Table(("source / σ_MF", "bias / σ_MF", "variance / σ²_MF", "slope", "advantage"), rows)


def _references(result: Certification) -> Table:
    variances = {label: getattr(result.references, name) for name, label in REFERENCES.items()}
    rows = [(label, f"{x / result.sigma_mf**2:.4g}") for label, x in variances.items() if x]
    return Table(("to compare with", "variance / σ²_MF"), rows)


def _findings(result: Certification) -> Table:
    band, unbiased, attribution, upper = (
        result.band,
        result.unbiased,
        result.attribution,
        result.upper,
    )
    facts = {
        **dict([_filter_error(result)]),
        "certified range": "none"
        if band is None
        else "{:.3g} to {:.3g} σ_MF".format(*np.divide(band, result.sigma_mf)),
        "advantage in that range" if band else "advantage, not certified": result.advantage,
        "most that any estimator can have": f"{upper} ({upper.method})" if upper else "not known",
        "unbiased on average": unbiased.on_average,
        "unbiased at every amplitude": unbiased.at_every_amplitude,
        "unbiased whatever the map's spectrum": unbiased.given_latent,
        "twin's advantage in Gaussian noise": attribution and attribution.surrogate,
        "advantage that needs non-Gaussian noise": attribution and attribution.difference,
        _DESIGN_RATIO: result.design_ratio and f"{result.design_ratio:.3g}",
        "registration": result.registration,
    }
    return Table(
        ("finding", "value"), [(label, str(x)) for label, x in facts.items() if x is not None]
    )
