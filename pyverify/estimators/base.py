"""What our estimators share: a card that says how each was made, and a form that can be saved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pyverify.core.errors import InputError
from pyverify.core.record import Record
from pyverify.core.types import Floats
from pyverify.data.dataset import Reading
from pyverify.data.documents import explaining
from pyverify.data.weights import read_weights, write_weights
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.fingerprints import Fingerprints

Arrays = dict[str, np.ndarray]
Kind = Literal[
    "resnet", "score", "matched", "weighted", "oracle", "mixture", "mixture-weighted", "tweedie"
]


_CLASSES = {
    "resnet": "resnet.ResNetEstimator",
    "score": "score.ScoreEstimator",
    "matched": "filters.LinearFilter",
    "weighted": "filters.WeightedFilter",
    "oracle": "filters.OracleFilter",
    "mixture": "filters.MixtureFilter",
    "mixture-weighted": "filters.WeightedMixtureFilter",
    "tweedie": "filters.Tweedie",
}
KINDS = tuple(_CLASSES)


class Card(Record):
    """How an estimator was made.

    Attributes:
        shape: Of the maps that it takes.
        bands: How many bands those maps have.
        sigma_mf: The standard deviation of its linear filter on those maps, in amplitude.
        sigma_mf_error: The standard error of that, which is 0 for a model.
        peak: The source's peak in `unit` for an amplitude of 1. None for several bands.
        read: What was understood from a user's files.
        design_ratio: σ_MF/std(A) under the prior, for an estimator that has one.
        region: The part of a user's maps that was named for training.
        cutouts_used: How many cutouts of a user's maps it has seen.
        settings: What its kind needs besides its arrays, and the same for its twin.
    """

    kind: Kind
    noise: str
    template: str
    shape: tuple[int, int]
    bands: int = 1
    sigma_mf: float
    sigma_mf_error: float = 0.0
    peak: float | None = None
    unit: str = ""
    read: Reading | None = None
    seed: int
    effort: str
    loss: str | None = None
    design_ratio: float | None = None
    region: str | None = None
    cutouts_used: int = 0
    notes: list[str] = Field(default_factory=list)
    settings: dict[str, Any] = Field(default_factory=dict)
    twin_settings: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """What training needs besides the card. `steps` and `width` are None for the effort's own."""

    prior: Floats
    steps: int | None
    width: int | None
    device: str | None


@dataclass(eq=False)
class Estimator(ABC):
    """Call it on maps (n, ny, nx) for the amplitude of a source at (ny//2, nx//2) in each.

    With several bands the maps are (n, band, ny, nx).

    Attributes:
        trained_on: The user's pixels that it has seen, which certification leaves out.
        twin: The same estimator, trained on the Gaussian surrogate.
        shifts: Whether it is built so that adding a source adds its amplitude to the estimate.
    """

    card: Card
    trained_on: Fingerprints | None = field(default=None, kw_only=True, repr=False)
    twin: Estimator | None = field(default=None, kw_only=True, repr=False)
    shifts: ClassVar[bool] = False

    def __call__(self, maps: ArrayLike) -> Floats:
        """The amplitudes."""
        return self.estimate(self.checked(maps))

    def checked(self, maps: ArrayLike) -> Floats:
        """The maps as (n, band, ny, nx), once it is clear that they fit and are complete."""
        values = np.asarray(np.ma.filled(maps, np.nan) if np.ma.is_masked(maps) else maps, float)
        whole = (self.card.bands, *self.card.shape)
        shape = whole[self.card.bands == 1 :]
        if values.shape[1:] not in (shape, whole) or not len(values):
            wanted = ", ".join(map(str, shape))
            raise InputError(
                f"this estimator takes maps of shape (n, {wanted}), not {values.shape}"
            )
        if not np.isfinite(values.sum()):
            raise InputError("this estimator takes complete maps, and these hold NaN or infinity")
        return values.reshape(-1, *whole)

    @classmethod
    @abstractmethod
    def fit(cls, card: Card, bench: Bench, recipe: Recipe) -> Self:
        """Make one for the bench's noise and source."""

    @abstractmethod
    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes, for checked maps (n, band, ny, nx)."""

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The settings and the arrays that `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """The estimator that gave `card.settings` and those arrays."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write a safetensors file, which `pyverify.load_estimator` reads."""
        settings, arrays = self.state()
        changes: dict[str, Any] = {"settings": settings, "twin_settings": None}
        if self.twin is not None:
            changes["twin_settings"], twin_arrays = self.twin.state()
            arrays |= prefixed("twin", twin_arrays)
        if self.trained_on is not None:
            arrays["trained_on"] = self.trained_on.keys
        write_weights(Path(path), self.card.model_copy(update=changes).model_dump_json(), arrays)


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one part, named for the whole."""
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one part of the whole."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def load_estimator(path: str | PathLike[str], *, device: str | None = None) -> Estimator:
    """An estimator that `save` or `pyverify train` wrote. No code in the file is run."""
    header, arrays = read_weights(Path(path))
    with explaining(f"{path} is damaged, or from a newer pyverify", Card):
        card = Card.model_validate_json(header)
    try:
        estimator = estimator_class(card.kind).restore(card, arrays, device)
        if card.twin_settings is not None:
            twin_card = card.model_copy(update={"settings": card.twin_settings})
            estimator.twin = estimator_class(card.kind).restore(
                twin_card, under("twin", arrays), device
            )
        if card.cutouts_used:
            estimator.trained_on = Fingerprints(card.shape, arrays["trained_on"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged: its arrays do not fit its header ({error})"
        ) from error
    return estimator


def estimator_class(kind: str) -> type[Estimator]:
    """The class of that kind. It is imported only now, as the ResNet needs torch."""
    module, name = _CLASSES[kind].split(".")
    found: type[Estimator] = getattr(import_module(f"pyverify.estimators.{module}"), name)
    return found
