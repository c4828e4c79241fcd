"""N3, N4, N4b and N7: noise with a gain that is known, or whose order is."""

import math

import numpy as np

from pyverify.api.models import model
from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.core.estimate import Estimate
from pyverify.core.templates import COMPACT, EXTENDED
from pyverify.information.result import Ceiling
from pyverify.noise.events import HotPixels, Stamps
from pyverify.noise.laws import Discrete
from pyverify.noise.model import NoiseModel
from pyverify.noise.samples import ModelSample, Split
from pyverify.studies.battery.check import Check, Runner, agrees, exceeds

# Both values are K. Basu's, arXiv:2609.10475.
_HOT_PIXELS_ETA = 1.21407
_CONFUSION_BEAM_ETA = 3.5688


def independent_pixels(runner: Runner) -> Check:
    """N3: 10% of the pixels have 6 times the variance."""
    noise = _hot_pixels()
    exact = runner.ceiling(noise).cells[0].lower
    recovered, detail = _recovers(runner.ceiling(noise, maps_only=True), _HOT_PIXELS_ETA)
    passed = recovered and agrees(exact, _HOT_PIXELS_ETA, slack=1e-5)
    return Check(
        name="N3", passed=passed, detail=f"I.i.d. pixels: exact {exact.value:.5f}; {detail}"
    )


def any_template(runner: Runner) -> Check:
    """N4: with i.i.d. pixels the ladder finds one η, however the source is shaped."""
    bar = np.zeros((9, 9))
    bar[4, 1:8] = 1
    templates = ["compact", "extended", "gaussian:9px", bar]
    cells = runner.ceiling(_hot_pixels(), templates, maps_only=True, rungs=["pointwise"]).cells
    passed = all(agrees(cell.lower.over(cells[0].lower), 1, slack=0.005) for cell in cells)
    detail = ", ".join(str(cell.lower) for cell in cells)
    return Check(name="N4", passed=passed, detail=f"I.i.d. pixels, four templates: {detail}")


def smooth_spikes(runner: Runner) -> Check:
    """N4b: spikes matter most at low |k|, so the extended source gains more, map by map.

    The beam is as wide as a spike, so the compact source sees the spikes' whole spectrum.
    """
    from pyverify.core.tensors import reproducible
    from pyverify.score.climb import fit_ladder

    width = 2 / FWHM_PER_SIGMA
    height = Discrete(values=(2 / (width * math.sqrt(math.pi)),))
    spikes = Stamps(count=30, width=width, amplitude=height)
    sample = ModelSample.of(
        model("white", shape=(64, 64), beam="2px", events={"spikes": spikes}), runner.seed
    )
    split = Split(*np.split(np.arange(8192), [512, 2048]))
    (fold,) = fit_ladder(
        sample,
        [COMPACT, EXTENDED],
        rungs=["quadratic"],
        effort=runner.effort,
        seed=runner.seed,
        device=runner.device,
        splits=[split],
    )
    with reproducible():
        moments = fold.fields.measure(fold.training, fold.meter, split.evaluate, "Measuring")
    gains = [
        moments.source(i).values(heads["quadratic"].coefficients)
        - moments.source(i).values(heads["linear"].coefficients)
        for i, heads in enumerate(fold.heads)
    ]
    compact, lead = Estimate.from_samples(gains[0]), Estimate.from_samples(gains[1] - gains[0])
    detail = f"compact gains {compact}, and extended {lead} more"
    return Check(
        name="N4b",
        passed=exceeds(compact, 0) and exceeds(lead, 0),
        detail=f"Smooth spikes: {detail}",
    )


def solvable_confusion(runner: Runner) -> Check:
    """N7: the ladder recovers `confusion-beam` at full size, and no rung exceeds it."""
    exact = runner.ceiling("confusion-beam").cells[0].lower
    ladder = runner.ceiling("confusion-beam", maps_only=True, effort=runner.effort)
    recovered, detail = _recovers(ladder, exact.value)
    passed = recovered and agrees(exact, _CONFUSION_BEAM_ETA, slack=1e-4)
    return Check(
        name="N7", passed=passed, detail=f"confusion-beam: exact {exact.value:.4f}; {detail}"
    )


def _hot_pixels() -> NoiseModel:
    hot = HotPixels(fraction=0.1, rms=math.sqrt(5))
    return model("white", name="hot pixels", shape=(64, 64), events={"hot": hot})


def _recovers(ladder: Ceiling, eta: float) -> tuple[bool, str]:
    """The best rung is within 1% of η, and none is over it."""
    passed = all(
        agrees(cell.lower, eta, slack=0.01 * eta)
        and not any(exceeds(x, eta) for x in cell.rungs.values())
        for cell in ladder.cells
    )
    return passed, "ladder " + " and ".join(str(cell.lower) for cell in ladder.cells)
