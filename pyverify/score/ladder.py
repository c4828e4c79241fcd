"""Interim."""

from dataclasses import dataclass
from functools import partial

from pyverify.noise.bounds.chains import MATCHED_FILTER, Control
from pyverify.noise.evidence import Details, Evidence
from pyverify.noise.samples import ModelSample
from pyverify.score.ascent import measure_ladder
from pyverify.score.climb import fit_ladder
from pyverify.score.fields import RUNGS


@dataclass
class Ladder:
    """Interim."""

    evidence: list[Evidence]
    controls: list[Control]


def climb(sample, templates, rungs, effort, seed, device):
    """Interim."""
    fitted = fit_ladder(
        sample,
        templates,
        rungs=RUNGS if rungs is None else rungs,
        effort=effort,
        seed=seed,
        device=device,
    )
    evidence, controls = [], []
    for i, (t, a) in enumerate(zip(templates, measure_ladder(fitted, templates), strict=True)):
        details = Details(
            sigma_mf=a.sigma_mf.value,
            sigma_mf_error=a.sigma_mf.error,
            sigma_peak=a.sigma_mf.value * sample.matched_filter(t).source.peak,
            rungs=a.rungs,
            first_rung=next((n for n, r in a.rungs.items() if r.exceeds_one), None),
            weight_map=a.weight_map,
            heavy_tailed=a.heavy_tailed,
        )
        evidence.append(
            Evidence(a.best, None, ("rung_le_information",), details, tuple(sample.notes))
        )
        controls.append(
            Control(partial(fitted[0].score, i), a.best)
            if isinstance(sample, ModelSample) and a.best.value > 1
            else MATCHED_FILTER
        )
    return Ladder(evidence, controls)
