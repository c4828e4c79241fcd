"""Five careless ways to find a gain in Gaussian noise, beside what `pyverify.ceiling` says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.optimize import elementwise

from pyverify.api.ceiling import ceiling
from pyverify.api.models import single_band
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid, power
from pyverify.core.record import Record
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, EXTENDED, Template
from pyverify.core.types import Floats
from pyverify.information.result import Ceiling
from pyverify.noise.evidence import tightest_lower
from pyverify.noise.model import NoiseModel
from pyverify.noise.samples import StoredSample
from pyverify.studies.tasks import Task

Case = Literal["zeroed-mode", "no-floor", "rounding", "edges", "escaped-processing"]


@dataclass(frozen=True)
class _Setting:
    noise: str
    template: Template
    mistake: str


_SETTINGS: dict[Case, _Setting] = {
    "zeroed-mode": _Setting(
        "red-white", EXTENDED, "Each map's mean is subtracted, and the template keeps its own."
    ),
    "no-floor": _Setting(
        "red", COMPACT, "Without a floor, a filter is compared with one that keeps fewer scales."
    ),
    "rounding": _Setting("red", COMPACT, "The rounding error of float32 maps is taken for noise."),
    "edges": _Setting(
        "red-white", COMPACT, "Cutouts with holes are filled with zeros and filtered as periodic."
    ),
    "escaped-processing": _Setting(
        "row-median", EXTENDED, "The source is added after each row's median is subtracted."
    ),
}


class FalseAdvantage(Record):
    """Two analyses of the same maps.

    Attributes:
        mistake: What the careless one does.
        careless: The gain that it measures.
        right: What `pyverify.ceiling` gives with its default handling.
    """

    kind: Literal["false-advantage"] = "false-advantage"
    mistake: str
    careless: Estimate
    right: Ceiling


class FalseAdvantageTask(Task):
    """One case.

    Attributes:
        side: The maps' side in pixels.
        rungs: The rungs of both analyses. The default is the paper's five.
    """

    kind: Literal["false-advantage"] = "false-advantage"
    case: Case
    side: int = Field(128, ge=48, le=256)
    rungs: tuple[str, ...] | None = None

    def run(self, device: str | None = None) -> FalseAdvantage:
        """Draw the maps, and analyse them both ways."""
        from pyverify.score.fields import PAPER_RUNGS

        setting = _SETTINGS[self.case]
        noise, template = single_band(setting.noise, shape=(self.side, self.side)), setting.template
        maps, rungs = self.maps(noise), PAPER_RUNGS if self.rungs is None else self.rungs
        if self.case == "zeroed-mode":
            spurious = trust_every_mode(noise, maps, template)
        elif self.case == "no-floor":
            spurious = widen_the_band(noise, maps, template)
        elif self.case == "escaped-processing":
            spurious = read_the_medians(noise, maps, template)
        else:
            spurious = climb_raw_maps(
                noise,
                maps,
                template,
                rungs=rungs,
                effort=self.effort,
                seed=self.seed,
                device=device,
            )
        right = ceiling(
            maps,
            template,
            beam=noise.beam,
            periodic=self.case != "edges",
            rungs=rungs,
            effort=self.effort,
            seed=self.seed,
            device=device,
        )
        return FalseAdvantage(mistake=setting.mistake, careless=spurious, right=right)

    def maps(self, noise: NoiseModel) -> Floats:
        """The maps that both analyses get."""
        count = self.effort.pick(256, 1024, 4096)
        if self.case == "edges":
            return self._cutouts(noise, count)
        maps = noise.draw(count, seed=self.seed)
        if self.case == "zeroed-mode":
            maps -= maps.mean(axis=(1, 2), keepdims=True)
        return maps.astype(np.float32) if self.case in ("zeroed-mode", "rounding") else maps

    def _cutouts(self, noise: NoiseModel, count: int) -> Floats:
        """Corners of maps twice as wide, each with one hole."""
        side, larger = self.side, noise.replace(shape=(2 * self.side, 2 * self.side))
        batches = larger.batches(range(count), seed=self.seed)
        maps = np.concatenate([batch[:, :side, :side].copy() for batch in batches])
        y, x = stream(self.seed, "holes").uniform(0, side, (2, count, 1, 1))
        maps[np.hypot(np.arange(side)[:, None] - y, np.arange(side) - x) < side / 20] = np.nan
        return maps


def trust_every_mode(model: NoiseModel, maps: Floats, template: Template) -> Estimate:
    """The gain of a filter that divides by the measured power of all modes, emptied or not."""
    fit, test = np.array_split(maps, 2)
    spectrum = power(model.grid.forward(fit)).mean(axis=0)
    naive = MatchedFilter(model.source(template), spectrum, spectrum > 0)
    return _gain(model, template, naive(test))


def widen_the_band(model: NoiseModel, maps: Floats, template: Template) -> Estimate:
    """The gain of a matched filter over another, whose band ends where B² is 10⁴ times higher."""
    wider = model.replace(band_edge=model.band_edge / 1e4).matched_filter(template)
    return _gain(model, template, wider(maps))


def read_the_medians(model: NoiseModel, maps: Floats, template: Template) -> Estimate:
    """The gain of finding the A that gives the source's row a median of 0 again.

    The source is added after the medians were subtracted, which no real pipeline does.
    """
    row = model.grid.centre[0]
    sigma, profile = (
        model.matched_filter(template).sigma,
        model.source(template).image[row],
    )
    rows = maps[:, row] + sigma * profile

    def median(amplitudes: Floats, index: np.ndarray) -> Floats:
        return np.asarray(np.median(rows[index] - amplitudes[:, None] * profile, axis=1))

    bracket = -10 * sigma, 10 * sigma
    found = elementwise.find_root(median, bracket, args=(np.arange(len(rows)),)).x
    return _gain(model, template, np.asarray(found) - sigma)


def climb_raw_maps(
    model: NoiseModel,
    maps: Floats,
    template: Template,
    *,
    rungs: Sequence[str],
    effort: Effort,
    seed: int,
    device: str | None,
) -> Estimate:
    """The ladder's best rung with no preparation: maps taken as periodic, with zeros in holes."""
    from pyverify.score.ladder import climb

    grid = Grid((maps.shape[1], maps.shape[2]))
    modes = grid.forward(np.nan_to_num(maps.astype(float)))
    spectrum = power(modes).mean(axis=0)
    sample = StoredSample(
        grid=grid,
        kept=np.ones((1, *grid.mode_shape), bool),
        modes=(modes / np.sqrt(spectrum)).astype(np.complex64)[:, None],
        groups=np.arange(len(maps)),
        sources=lambda shape: shape.on(grid, model.beam).modes[None] / np.sqrt(spectrum),
    )
    best = tightest_lower(climb(sample, [template], rungs, effort, seed, device).evidence)
    return Estimate(value=best.value, error=best.error)


def _gain(model: NoiseModel, template: Template, errors: Floats) -> Estimate:
    """σ²_MF over the mean squared error, which is counted as no less than float64 can resolve."""
    sigma = model.matched_filter(template).sigma
    squares = np.maximum(np.abs(errors), np.spacing(sigma)) ** 2
    return Estimate(value=sigma**2).over(Estimate.from_samples(squares))
