"""Tasks: each is the full specification of one computation, and always gives the same result.

This module has their base, and the two that run on any noise: a ceiling, and a trained estimator.
"""

import hashlib
from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from pyverify.api.ceiling import ceiling
from pyverify.api.noise import resolve_noise
from pyverify.core.effort import Effort
from pyverify.core.errors import unknown_name
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.record import Parameters, Record, checksum
from pyverify.data.arrays import files_named, split_selector
from pyverify.data.reading import MapOptions, listed
from pyverify.estimators.certification.result import Certification
from pyverify.information.result import Ceiling
from pyverify.noise.interface import Noise

Texts = str | tuple[str, ...] | None


class Task(Parameters):
    """Subclasses add a `kind` and their own fields, and import slow libraries inside `run`.

    Attributes:
        effort: Fixes the amount of work.
        seed: Fixes every random number.
        packages: Those that the result depends on, apart from the ones that every record names.
    """

    effort: Effort = Effort.STANDARD
    seed: NonNegativeInt = 0
    packages: ClassVar[tuple[str, ...]] = ("torch",)

    @abstractmethod
    def run(self, device: str | None = None) -> Record:
        """Compute the result. Files are relative to the working folder."""

    def inputs(self) -> dict[str, str]:
        """A SHA-256 for each model or file that it reads. Bad ones raise `InputError`."""
        return {}

    def cost(self) -> float:
        """A rough rank of its running time, so that long tasks can start first."""
        return 1.0


def file_digest(path: Path) -> str:
    """The file's SHA-256. Many cells may share a large one, which is read once until it changes."""
    status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_ctime_ns)


@cache
def _digest(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class NoiseTask(Task):
    """A task on one noise. The fields are the arguments of `pyverify.ceiling`.

    Attributes:
        model: Changes to the noise model, as `pyverify.model` takes them.
    """

    noise: str
    model: dict[str, Any] = Field(default_factory=dict)
    beam: Texts = None
    pixel: str | None = None
    unit: Texts = None
    plane: str | int | None = None
    periodic: bool = False
    mask: Texts = None
    mask_marks: str | None = None
    depth: Texts = None
    depth_kind: str | None = None
    instrument_noise: float | Texts = None
    sed: str | tuple[float, ...] | None = None
    null: str | tuple[float, ...] | None = None
    frequency: Texts = None
    unfiltered: bool = False
    transfer: str | None = None
    keep_sources: bool = False
    mask_above: float | None = None

    @property
    @abstractmethod
    def shapes(self) -> tuple[str, ...]:
        """The templates that it uses."""

    def resolved(self) -> Noise:
        """The model with its changes, or the maps."""
        options = {name: getattr(self, name) for name in MapOptions.__annotations__}
        return resolve_noise(
            self.noise,
            changed=self.model,
            keep_sources=self.keep_sources,
            mask_above=self.mask_above,
            **options,
        )

    def inputs(self) -> dict[str, str]:
        """The model as it resolves, and each file."""
        noise = self.resolved()
        noise.templates(self.shapes)
        files = (self.beam, self.mask, self.depth, self.instrument_noise, self.transfer)
        names = [*self.shapes, *(x for given in files for x in listed(given) if isinstance(x, str))]
        fields = noise.description.model
        digests = {} if fields is None else {"model": checksum(fields)}
        for name in names if fields else [*names, *files_named(self.noise)]:
            if (path := split_selector(name)[0]).is_file():
                digests[name] = file_digest(path)
        return digests


class CeilingTask(NoiseTask):
    """`pyverify.ceiling`.

    Attributes:
        ladder: Run the ladder on the model's maps even where the ceiling is known exactly. The
            rung that validated best is then listed again, as `chosen`.
    """

    kind: Literal["ceiling"] = "ceiling"
    templates: tuple[str, ...] = ("compact", "extended")
    ladder: bool = False
    maps_only: bool = False
    rungs: tuple[str, ...] | None = None

    @property
    def shapes(self) -> tuple[str, ...]:
        """Its templates."""
        return self.templates

    def run(self, device: str | None = None) -> Ceiling:
        """The tightest bracket, with the rungs."""
        noise = self.resolved()

        def compute(*, maps_only: bool) -> Ceiling:
            return ceiling(
                noise,
                self.templates,
                maps_only=maps_only,
                rungs=self.rungs,
                effort=self.effort,
                seed=self.seed,
                device=device,
            )

        result = compute(maps_only=self.maps_only)
        if not self.ladder or any(cell.rungs for cell in result.cells):
            return result
        cells = [
            exact.model_copy(
                update={
                    "rungs": climbed.rungs | {"chosen": _estimate(climbed.lower)},
                    "first_rung": climbed.first_rung,
                    "heavy_tailed": climbed.heavy_tailed,
                    "notes": list(dict.fromkeys(exact.notes + climbed.notes)),
                }
            )
            for exact, climbed in zip(result.cells, compute(maps_only=True).cells, strict=True)
        ]
        return result.model_copy(update={"cells": cells})

    def inputs(self) -> dict[str, str]:
        """The noise's, once the rungs are known to exist."""
        if self.rungs:
            from pyverify.score.fields import LINEAR, RUNGS

            if unknown := [name for name in self.rungs if name not in (LINEAR, *RUNGS)]:
                raise unknown_name("rung", unknown[0], RUNGS)
        return super().inputs()

    def cost(self) -> float:
        """Chains cost the most, then the ladder, and exact values next to nothing."""
        fields = self.resolved().description.model
        counts = bool(fields and fields["counts"])
        climbs = fields is None or self.ladder or self.maps_only or bool(fields["events"]) or counts
        return 0.02 + climbs + counts


def _estimate(bound: Bound) -> Estimate:
    return Estimate(value=bound.value, error=bound.error)


class NetworkTask(NoiseTask):
    """`pyverify.train`, then `pyverify.certify` on maps that the training never saw.

    Attributes:
        loss, steps, width: The ResNet's.
        count: The number of noise maps that certify it.
    """

    kind: Literal["network"] = "network"
    estimator: Literal["resnet", "score"]
    template: str = "extended"
    loss: Literal["plain", "corrected"] | None = None
    steps: PositiveInt | None = None
    width: PositiveInt | None = None
    cutout: PositiveInt | None = None
    count: PositiveInt | None = None
    amplitudes: str | None = None

    @property
    def shapes(self) -> tuple[str, ...]:
        """Its one template."""
        return (self.template,)

    def run(self, device: str | None = None) -> Certification:
        """The verdict on the trained estimator."""
        from pyverify.api.certify import certify
        from pyverify.api.train import train

        noise = self.resolved()
        estimator = train(
            self.estimator,
            noise,
            self.template,
            loss=self.loss,
            steps=self.steps,
            width=self.width,
            cutout=self.cutout,
            effort=self.effort,
            seed=self.seed,
            device=device,
        )
        return certify(
            estimator,
            noise,
            self.template,
            count=self.count,
            amplitudes=self.amplitudes,
            cutout=self.cutout,
            seed=self.seed,
            device=device,
        )
