"""The built-in models. Their parameters are those of K. Basu, arXiv:2609.10475."""

import math
from functools import cache
from typing import Any

from pyverify.core.beams import FWHM_PER_SIGMA
from pyverify.noise.counts import Schechter
from pyverify.noise.events import Crossings, Stamps
from pyverify.noise.laws import Normal, Pareto, SquaredStudentSum, Student, Uniform
from pyverify.noise.model import NoiseModel
from pyverify.noise.spectra import Leakage, PowerLaw, Scan, White


@cache
def catalogue() -> dict[str, NoiseModel]:
    """Every built-in model, by name."""
    red = {"atmosphere": PowerLaw()}
    striped = red | {"scan": Scan()}
    slope, amplitude = Normal(mean=3, sd=0.5, minimum=1), Normal(mean=5, sd=0.8)
    leak = Leakage(variance=SquaredStudentSum(terms=3, scale=0.75, dof=2.5))
    glitches = Stamps(count=25, poisson=False, amplitude=Pareto(minimum=0.3, index=2.5), decay=5)
    counts = Schechter(alpha=-1.889677, phi=7013.971, knee=19.0118, faintest=0.1, brightest=100)
    sources_rms = 2 * math.pi * (5 / FWHM_PER_SIGMA) ** 2 * counts.per_pixel(4).cumulant(2) ** 0.5

    def lines(*, positive: bool) -> dict[str, Crossings]:
        law = Student(scale=0.5, dof=2.5, positive=positive)
        return {"lines": Crossings(count=8, amplitude=law, positive=positive)}

    fields: dict[str, dict[str, Any]] = {
        "white": {"about": "White Gaussian noise", "floor": 1},
        "red": {"about": "Atmospheric 1/f noise, with no floor", "spectrum": red},
        "red-white": {"about": "Atmospheric noise on a white floor", "spectrum": red, "floor": 1},
        "anisotropic": {"about": "Atmosphere and scan stripes, with no floor", "spectrum": striped},
        "tilt": {
            "about": "The atmosphere's slope and level change from map to map",
            "spectrum": {"atmosphere": PowerLaw(slope=slope, amplitude=amplitude)},
            "floor": 0.27,
        },
        "tilt-slope": {
            "about": "Only its slope changes",
            "spectrum": {"atmosphere": PowerLaw(slope=slope)},
            "floor": 0.27,
        },
        "tilt-amplitude": {
            "about": "Only its level changes, with no floor",
            "spectrum": {"atmosphere": PowerLaw(amplitude=amplitude)},
        },
        "orientation": {
            "about": "The scan direction changes from map to map",
            "spectrum": red | {"scan": Scan(angle=Uniform(low=0, high=math.pi))},
            "floor": 1.04,
        },
        "pca-leakage": {
            "about": "A smooth mode of heavy-tailed strength survives cleaning",
            "spectrum": red | {"leak": leak},
            "floor": 0.10,
        },
        "crossings": {
            "about": "Residual lines where scans cross",
            "spectrum": red,
            "events": lines(positive=False),
            "floor": 0.51,
        },
        "crossings-positive": {
            "about": "The same, with lines of one sign",
            "spectrum": red,
            "events": lines(positive=True),
            "floor": 0.48,
        },
        "glitches": {
            "about": "Faint glitches with a tail along the scan",
            "spectrum": striped,
            "events": {"glitches": glitches},
            "floor": 0.86,
        },
        "row-median": {
            "about": "Striped noise after each row's median is subtracted",
            "spectrum": striped,
            "floor": 1.06,
            "row_median": True,
        },
        "confusion": {
            "about": "Unresolved sources on a white floor",
            "unit": "mJy/beam",
            "counts": counts,
            "floor": 3.2244,
        },
        "confusion-beam": {
            "about": "Unresolved sources and noise before the beam, given deconvolved",
            "unit": "mJy/beam",
            "counts": counts,
            "spectrum": {"sky": White(rms=sources_rms / 2)},
            "deconvolved": True,
        },
    }
    return {name: NoiseModel(name=name, **values) for name, values in fields.items()}
