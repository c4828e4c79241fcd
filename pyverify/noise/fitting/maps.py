"""From a user's prepared maps to a fitted model, and to the upper bound that it can defend."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound
from pyverify.core.grid import Grid, power
from pyverify.core.templates import COMPACT, Template
from pyverify.core.threads import serial_blas
from pyverify.core.types import Floats
from pyverify.data.preparation.prepared import Prepared
from pyverify.noise.bounds.chains import Control
from pyverify.noise.evidence import Details, Evidence
from pyverify.noise.fitting.bound import fitted_bounds
from pyverify.noise.fitting.gate import Check, check_model, check_rung
from pyverify.noise.fitting.patches import Patches, clipped_skewness
from pyverify.noise.fitting.sky import SkyFit, UnfitError

NARROWEST_BEAM = 2
"""In pixels. Under a narrower beam, a source cannot be told from a hot pixel."""

FEWEST_BEAMS = 3000
"""How many squares of the beam's FWHM the maps must cover."""

SHORTEST_SIDE = 16
"""In beams."""

_PIXELS = 2**20, 2**21, 2**23
_PATCH_BEAMS = 256
_LONGEST_SIDE = 1024
_MOST_FILLED = 0.05
_GLANCE = 2**18
_SKEWED = 5

ASSUMES = (
    "The upper bound assumes that the noise at the beam's scale is point sources with the fitted "
    "counts and clustering on white Gaussian noise, and lets the estimator know all other power."
)


def fit_sky(prepared: Prepared, effort: Effort, seed: int) -> SkyFit:
    """The fit to some of the maps. Without a pixel size, a pixel counts as one arcsecond.

    Raises:
        UnfitError: Where there is nothing to fit. That is mostly plain at a glance.
    """
    maps = prepared.maps
    if len(maps.bands) > 1:
        raise UnfitError("they have several bands, and sources are fitted in one")
    if prepared.preparation.counts:
        raise UnfitError("they count photons")
    if (beam := maps.bands[0].beam) is None:
        raise UnfitError("their beam is unknown: give --beam")
    if beam.fwhm < NARROWEST_BEAM:
        raise UnfitError(f"their beam is under {NARROWEST_BEAM} pixels wide")
    if min(maps.shape) < SHORTEST_SIDE * beam.fwhm:
        raise UnfitError(f"they are under {SHORTEST_SIDE} beams across")
    pieces = _pieces(prepared, beam.fwhm, effort)
    if sum(np.isfinite(x).sum() for x in pieces) < FEWEST_BEAMS * beam.fwhm**2:
        raise UnfitError(f"they cover under {FEWEST_BEAMS} beams")
    if not _has_sources(pieces, beam.fwhm):
        raise UnfitError("they show no population of positive sources")
    if maps.transfer is not None or _is_filtered(prepared):
        raise UnfitError("they were filtered or resampled, so their noise is not white")
    patches = Patches.of(pieces, beam)
    if patches.inside.sum() < FEWEST_BEAMS * beam.fwhm**2 / 2:
        raise UnfitError("too little of them is two beams from any hole or edge")
    with serial_blas():
        return SkyFit.of(patches, maps.pixel or 1.0, seed)


def fitted_evidence(
    prepared: Prepared,
    templates: Sequence[Template],
    controls: Sequence[Control],
    effort: Effort,
    seed: int,
) -> list[Evidence]:
    """For each template, the fitted model's bound or the reason why there is none."""
    try:
        fit = fit_sky(prepared, effort, seed)
        with serial_blas():
            faults = _faults(fit, prepared, templates, controls)
            passed = [x for x, own in zip(templates, faults, strict=True) if not own]
            bounds = iter(fitted_bounds(fit, passed, effort) if passed else ())
    except UnfitError as error:
        withheld = f"No model was fitted to the maps, because {error}."
        return [Evidence(details=Details(withheld=withheld))] * len(templates)
    return [
        _mismatch(own)
        if own
        else Evidence(
            upper=Bound(**dict(next(bounds)), method="fitted model", assumes=ASSUMES),
            theorems=("two_chain_bound", "handing_over_only_raises_bound"),
        )
        for own in faults
    ]


def _faults(
    fit: SkyFit, prepared: Prepared, templates: Sequence[Template], controls: Sequence[Control]
) -> list[list[Check]]:
    """The checks that fail, for each template."""
    if failed := [check for check in check_model(fit) if not check.passed]:
        return [failed] * len(templates)
    rungs = (check_rung(fit, prepared, *pair) for pair in zip(templates, controls, strict=True))
    faults = [[rung] if rung and not rung.passed else [] for rung in rungs]
    # A model that fails for a point source is wrong at the scale to which it was fitted.
    shared = faults[list(templates).index(COMPACT)] if COMPACT in templates else []
    return [shared or own for own in faults]


def _mismatch(failed: Sequence[Check]) -> Evidence:
    text = (
        f"A model of point sources on Gaussian noise fails to match {'; '.join(map(str, failed))}."
    )
    return Evidence(details=Details(withheld=text))


def _pieces(prepared: Prepared, fwhm: float, effort: Effort) -> list[Floats]:
    """Windows that are spread evenly over the fields, without bright sources or ragged rims."""
    fields, longest = prepared.sampled_fields, min(_PATCH_BEAMS * fwhm, _LONGEST_SIDE)
    longest = max(longest, 2 * SHORTEST_SIDE * fwhm)
    cuts = [
        itertools.pairwise(np.linspace(0, side, 1 + int(np.ceil(side / longest))).astype(int))
        for side in fields[0].usable.shape
    ]
    windows = [(slice(*rows), slice(*columns)) for rows, columns in itertools.product(*cuts)]
    places = [(x, window) for x in fields for window in windows if x.known[window].mean() > 0.05]
    if not places:
        raise UnfitError("holes and edges leave too little of them")
    size = fields[0].usable[windows[0]].size
    count = min(len(places), max(1, int(effort.pick(*_PIXELS) * max(1, fwhm / 6)) // size))
    chosen = [places[index * len(places) // count] for index in range(count)]
    usable = [x.known[window] & ~x.sources[window] for x, window in chosen]
    pairs = list(zip(chosen, usable, strict=True))
    filled = sum(x.filled[window][own].sum() for (x, window), own in pairs)
    if filled > _MOST_FILLED * sum(own.sum() for own in usable):
        raise UnfitError(f"over {_MOST_FILLED:.0%} of their pixels are small holes")
    return [np.where(own, x.cleaned[0][window], np.nan) for (x, window), own in pairs]


def _has_sources(pieces: list[Floats], fwhm: float) -> bool:
    """Whether some of the pixels are clearly skewed at the beam's scale."""
    count = max(1, int(max(_GLANCE, (80 * fwhm) ** 2)) // pieces[0].size)
    fullest = sorted(pieces, key=lambda piece: np.isnan(piece).sum())[:count]
    ny, nx = np.min([piece.shape for piece in fullest], axis=0)
    some = np.array([piece[:ny, :nx] for piece in fullest])
    some -= np.nanmean(some)
    sigma, step = np.array([0, 1, 1]) * fwhm / FWHM_PER_SIGMA, max(1, int(fwhm))
    known = np.isfinite(some)
    near, far = (ndimage.gaussian_filter(np.nan_to_num(some), x * sigma) for x in (0.7, 1.5))
    values = (near - far)[:, ::step, ::step][known[:, ::step, ::step]]
    skewness, error = clipped_skewness(values, np.arange(len(values)) * 100 // len(values))
    return skewness > _SKEWED * error


def _is_filtered(prepared: Prepared) -> bool:
    """Whether the preparation finds that a point source has lost over 5% of its power."""
    grid = Grid(prepared.preparation.filter_shape)
    left = power(prepared.shown(COMPACT, grid)) * prepared.preparation.kept(grid)
    stated = power(prepared.maps.source(COMPACT, grid))
    resampled = prepared.maps.bands[0].resampling or len(prepared.preparation.lattices)
    return bool(resampled or grid.total(left)[0] < 0.95 * grid.total(stated)[0])
