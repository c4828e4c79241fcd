"""The upper bound on η from instrument noise that the user or the file declares.

If a Gaussian part of the noise is independent of the rest, no estimator can do better than one that
is told all the rest. So η ≤ σ²_MF/σ²_instrument, the ratio of two matched filters' variances.
"""

import math
from dataclasses import replace

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound
from pyverify.core.grid import power
from pyverify.core.multifilter import Matrices, MultiFilter
from pyverify.core.templates import Template
from pyverify.core.threads import serial_blas
from pyverify.data.dataset import InstrumentNoise
from pyverify.data.preparation.cleaning import window
from pyverify.data.preparation.prepared import Prepared, prepare
from pyverify.noise.evidence import Details, Evidence

_TOO_LOUD = 0.85
"""The declared noise contradicts the maps where they have less than this share of its power."""

_MOST_CONTRADICTED = 0.15


def declared_evidence(prepared: Prepared, templates: list[Template]) -> list[list[Evidence]]:
    """For each template, the bound or the reason why there is none. Nothing if none is declared."""
    noise, preparation = prepared.maps.instrument_noise, prepared.preparation
    if noise is None or preparation.counts:
        return [[] for _ in templates]
    grid = preparation.grid
    with serial_blas():
        whole, kept = preparation.spectrum(grid), preparation.kept(grid)
        own = _from_rms(prepared, noise) if noise.kind == "rms" else _from_sample(prepared, noise)
        shares = np.einsum("bbyx->byx", whole).real / np.einsum("bbyx->byx", own).real
        contradicted = ((shares < _TOO_LOUD) & kept).sum(axis=(1, 2)) / kept.sum(axis=(1, 2))
        fields = sum(field.known.sum() for field in prepared.sampled_fields) / grid.size
        found = []
        for template in templates:
            shown = prepared.shown(template, grid)
            nulled = prepared.shown(template, grid, nulled=True) if prepared.maps.null else None
            real, best = (MultiFilter(grid, shown, x, kept, nulled) for x in (whole, own))
            weights = power(real.whitened) * real.sigma**2
            # Each spectrum that was measured is as uncertain as the modes that the source uses.
            spectra = 1 if noise.kind == "rms" else 2
            error = math.sqrt(2 * spectra * float(grid.total(weights**2).sum()) / fields)
            eta = (real.sigma / best.sigma) ** 2
            if contradicted.max() > _MOST_CONTRADICTED or eta < 0.98 - 3 * error:
                text = (
                    f"The instrument noise that is declared ({noise.origin}) has more power than "
                    "the maps at some scales, so it cannot be a part of them."
                )
                found.append([Evidence(details=Details(withheld=text))])
                continue
            upper = Bound(
                value=max(eta, 1 + error),
                error=eta * error,
                method="declared instrument noise",
                assumes=f"The upper bound assumes that the instrument noise ({noise.origin}) is "
                "Gaussian and independent of everything else in the maps.",
            )
            found.append([Evidence(upper=upper, theorems=("complete_data_bound",))])
    return found


def _from_rms(prepared: Prepared, noise: InstrumentNoise) -> Matrices:
    """White noise with the pixels' mean weight, which is all that their information depends on."""
    grid, bands = prepared.preparation.grid, prepared.maps.bands
    total, count = np.zeros((2, len(bands)))
    for field in prepared.sampled_fields:
        index, *corner = field.origin
        rms = window(noise.planes, index, corner, field.usable.shape)[:, field.usable]
        total += np.sum(np.where(rms > 0, rms, np.inf) ** -2.0, axis=1)
        count += np.sum(rms > 0, axis=1)
    if count.min() < 0.99 * sum(field.usable.sum() for field in prepared.sampled_fields):
        raise InputError(
            f"the instrument noise ({noise.origin}) is zero or missing at pixels that hold data. "
            "Mask them with --mask"
        )
    covariance = np.zeros((len(bands), len(bands), *grid.mode_shape))
    for number, band in enumerate(bands):
        smoothing = power(band.resampling.kernel.transfer(grid)) if band.resampling else 1
        covariance[number, number] = count[number] / total[number] * smoothing
    return covariance


def _from_sample(prepared: Prepared, noise: InstrumentNoise) -> Matrices:
    """The sample's own spectrum, lowered by what a weight map would gain in it."""
    maps = prepared.maps
    name = f"the instrument noise ({noise.origin})"
    alone = replace(maps, name=name, values=noise.planes, instrument_noise=None, unfiltered=True)
    sample = prepare(alone, threshold=None)
    covariance = sample.preparation.spectrum(prepared.preparation.grid)
    if not sample.uneven:
        return covariance
    fields = sample.sampled_fields
    weights = np.hstack([x.weights[:, x.known] for x in fields if x.weights is not None])
    return np.asarray(covariance / np.max(weights.mean(axis=1) * (1 / weights).mean(axis=1)))
