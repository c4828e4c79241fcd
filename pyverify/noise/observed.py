"""Noise that is known only through a user's maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyverify.core.beams import NO_BEAM
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.templates import ImageTemplate, Template
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.prepare import prepare
from pyverify.data.shapes import resolve_templates
from pyverify.noise.evidence import BASICS, Evidence
from pyverify.noise.interface import Description, Noise
from pyverify.noise.samples import Sample


@dataclass(frozen=True, eq=False)
class MapNoise(Noise):
    """The maps, less what is plainly not noise. With `keep_sources`, bright objects count too."""

    maps: Dataset
    keep_sources: bool = False

    @property
    def description(self) -> Description:
        """What was read."""
        return Description(
            noise=self.maps.name, read=self.maps.reading, unit=self.maps.bands[0].unit
        )

    def templates(self, given: Any) -> list[Template]:
        """The source shapes, in the maps' pixels."""
        templates = resolve_templates(given, self.maps.pixel)
        for template in templates:
            for band in self.maps.bands:
                template.check_fits(self.maps.shape, band.beam or NO_BEAM)
                if band.beam is None and not isinstance(template, ImageTemplate):
                    raise InputError(
                        f"the beam of {self.maps.name} is unknown, and the template {template.name} "
                        "depends on it. Give --beam, such as 18arcsec, 5px or none."
                    )
        return templates

    def reference(self, template: Template, effort: Effort, seed: int) -> Evidence:
        """What was done to the maps."""
        return Evidence(theorems=BASICS)

    def sample(self, templates: Sequence[Template], effort: Effort, seed: int) -> Sample:
        """Tiles of the prepared maps."""
        return prepare(
            self.maps, templates, effort=effort, seed=seed, keep_sources=self.keep_sources
        )
