"""The gate: a fitted model must reproduce statistics of the maps that it was not fitted to.

A large map shows the slightest fault of any model, so each check allows `SIGMAS` errors and, on top
of that, a difference that is too small to move η.
"""

import math
from collections.abc import Iterator

import numpy as np

from pyverify.core.estimate import Estimate
from pyverify.core.grid import power
from pyverify.core.record import Value
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, Template
from pyverify.core.threads import serial_blas, thread_map
from pyverify.core.types import Complexes, Floats
from pyverify.data.preparation.prepared import Prepared
from pyverify.noise.bounds.chains import Control
from pyverify.noise.fitting.patches import Patches, clipped_skewness, group_means
from pyverify.noise.fitting.sky import SkyFit
from pyverify.noise.model import draw_modes

SIGMAS = 3
_RUNG_PIXELS = 2**19
_PATCHY_BEAMS = 10
_PROBE = 0.02


class Check(Value):
    """One statistic, in the maps and in the model.

    Attributes:
        name: A phrase for it.
        error: Of the difference.
    """

    name: str
    maps: float
    model: float
    error: float
    passed: bool

    @classmethod
    def of(
        cls, name: str, maps: float, model: float, error: float, below: float, above: float
    ) -> Check:
        """The maps may lie that far below and above the model, besides chance."""
        passed = -below - SIGMAS * error <= maps - model <= above + SIGMAS * error
        return cls(name=name, maps=maps, model=model, error=error, passed=passed)

    def __str__(self) -> str:
        return f"{self.name} ({self.maps:.3g} in the maps, {self.model:.3g} in the model)"


def check_model(fit: SkyFit) -> list[Check]:
    """The checks that hold for every template."""
    return [*_noise(fit), *_sources(fit), *_scales(fit), _evenness(fit)]


def check_rung(
    fit: SkyFit, prepared: Prepared, template: Template, control: Control
) -> Check | None:
    """The score that was fitted to the real maps must gain as much on the model's.

    The remaining spectrum may be anything from Gaussian noise to a pattern that the score sees
    through, so the model's value is a range: with that power, and without it. The model's maps are
    whitened as the real ones were, which the score expects.
    """
    if (grid := control.grid) is None:
        return None
    model, kept = fit.model.replace(shape=grid.shape), prepared.preparation.kept(grid)[0]
    whitening = prepared.preparation.whiten_modes(np.ones((1, *grid.mode_shape), complex), grid)[0]
    band = power(prepared.source(template, grid)[0]) * grid.multiplicity
    band /= band.sum()
    bare = model.replace(spectrum={}, floor=fit.weighted_white**0.5)
    faint = fit.unresolved * model.beam_power
    extras = faint, np.maximum(model.background - bare.background, faint)

    def rungs(index: int) -> list[float]:
        """2 E[t·∇f] − E[f²], with the derivative along a white probe whose power is known."""
        rng, sources = stream(fit.seed, "probe", index), draw_modes(bare, [index], fit.seed + 1)[0]
        probe, gaussian = kept * grid.forward(rng.standard_normal((2, *grid.shape)))
        values = []
        for extra in extras:
            x = (sources + gaussian * np.sqrt(extra)) * whitening
            score = control.score(x)
            slope = (control.score(x + _PROBE * probe) - score) / _PROBE
            terms = 2 * (slope * probe.conj()).real - power(score) - 2 * (power(probe) - 1)
            values.append(float(np.sum(band * terms)))
        return values

    with serial_blas():
        samples = np.array(list(thread_map(rungs, range(max(8, _RUNG_PIXELS // grid.size)))))
    (most, least), real = map(Estimate.from_samples, samples.T), control.rung
    near = most if real.value > least.value else least
    twin = float(np.clip(real.value, min(least.value, most.value), near.value))
    name, error = (
        f"the best estimator's gain for {template.name}",
        math.hypot(real.error, near.error),
    )
    # A wide source may gain less for cirrus that the model rounds down. That leaves the bound true.
    below = 0.2 * abs(twin) if template == COMPACT else math.inf
    return Check.of(name, real.value, twin, error, below, 0.03 * abs(twin))


def _noise(fit: SkyFit) -> Iterator[Check]:
    """The white noise must be Gaussian, but for a scatter in depth that the bound allows for."""
    background = fit.background
    skewness, error = background.pixel_cumulant(3)
    yield Check.of("the skewness of the pixels' noise", skewness, 0, error, 0.1, 0.1)
    kurtosis, error = background.pixel_cumulant(4)
    yield Check.of("the kurtosis of the pixels' noise", kurtosis, 0, min(error, 0.1), 0.05, 0.7)


def _sources(fit: SkyFit) -> Iterator[Check]:
    """The counts must fit into the spectrum, and predict both tails of the histogram."""
    background, histogram = fit.background, fit.histogram
    error = background.shot_error / background.shot
    needed = 1 - min(histogram.unresolved(fit.parameters), 0) / background.shot
    yield Check.of("the spectrum's power over the sources'", 1 / needed, 1, error, 0.1, 0)

    def shapes(values: Floats) -> dict[str, Floats]:
        return {
            "the histogram's negative tail": np.clip(-2.5 - values, 0, 2),
            "the histogram's core": np.exp(-2 * values**2),
            "the histogram's positive tail": np.clip(values - 2.5, 0, 2),
        }

    expected, binned = histogram.expected(fit.parameters), shapes(histogram.bins)
    for name, values in shapes(histogram.view.inside).items():
        real, error = group_means(values, fit.patches.groups)
        model = float(binned[name] @ expected / expected.sum())
        leeway = min(0.15 * model, 0.005)
        yield Check.of(name, real, model, error, leeway, leeway)


def _scales(fit: SkyFit) -> Iterator[Check]:
    """Point sources fix the skewness at every scale. Other emission may add to it at broad ones."""
    patches, gain = fit.patches, fit.histogram.view.gain
    views: dict[str, tuple[Complexes, float]] = {
        "finer": (gain * (patches.grid.k * patches.fwhm) ** 2, 0.2),
        "broader": (gain * np.abs(patches.transfer) ** 2, math.inf),
    }
    for name, (transfer, above) in views.items():
        (real, error), (model, more) = (
            clipped_skewness(x.filtered(transfer)[x.inside], x.groups) for x in (patches, fit.twin)
        )
        yield Check.of(
            f"the skewness at scales {name} than the beam",
            real,
            model,
            math.hypot(error, more),
            0.2 * abs(model),
            above * abs(model),
        )


def _evenness(fit: SkyFit) -> Check:
    """The noise between sources must be as even as the model's, or its quiet parts give more."""

    def patchiness(patches: Patches) -> tuple[float, float]:
        """The relative variance, between blocks, of the clipped power at the beam's scale."""
        blocks = patches.blocks(_PATCHY_BEAMS * patches.fwhm)[patches.inside]
        squares = np.clip(fit.histogram.view.apply(patches)[patches.inside], -3, 1) ** 2
        pixels = np.bincount(blocks)
        full = pixels > pixels.max() / 3
        levels = np.bincount(blocks, squares)[full] / pixels[full] / squares.mean()
        found = Estimate.from_samples((levels - 1) ** 2)
        return found.value, found.error

    (real, error), (model, more) = patchiness(fit.patches), patchiness(fit.twin)
    name = "the patchiness of the noise at the beam's scale"
    return Check.of(name, real, model, math.hypot(error, more), math.inf, 0.003 + 0.2 * model)
