"""Five ways to find a gain in Gaussian noise, where η = 1, beside what `pyverify.ceiling` says."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from pyverify.api.ceiling import ceiling
from pyverify.api.models import model
from pyverify.core.estimate import Estimate
from pyverify.core.record import Record
from pyverify.core.seeds import stream
from pyverify.core.templates import COMPACT, EXTENDED, Template
from pyverify.core.types import Floats
from pyverify.information.result import Ceiling
from pyverify.noise.model import NoiseModel
from pyverify.studies.task import Task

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
        "red", COMPACT, "Without a floor, a filter is compared with one on a narrower band."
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
        rungs: The rungs of both analyses. The default is all of them.
    """

    kind: Literal["false-advantage"] = "false-advantage"
    case: Case
    side: int = Field(128, ge=48, le=256)
    rungs: tuple[str, ...] | None = None

    def run(self, device: str | None = None) -> FalseAdvantage:
        """Draw the maps, and analyse them both ways."""
        from pyverify.score.fields import RUNGS
        from pyverify.studies import careless

        setting = _SETTINGS[self.case]
        noise, template = model(setting.noise, shape=(self.side, self.side)), setting.template
        maps, rungs = self.maps(noise), RUNGS if self.rungs is None else self.rungs
        if self.case == "zeroed-mode":
            spurious = careless.trust_every_mode(noise, maps, template)
        elif self.case == "no-floor":
            spurious = careless.widen_the_band(noise, maps, template)
        elif self.case == "escaped-processing":
            spurious = careless.read_the_medians(noise, maps, template)
        else:
            spurious = careless.climb_raw_maps(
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
