"""Our estimators by kind: making one for a bench, and loading one from a file."""

from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import cast

from pyverify.core.errors import InputError
from pyverify.core.types import Floats
from pyverify.data.documents import explaining
from pyverify.data.weights import read_weights
from pyverify.estimators.base import Card, Estimator, under
from pyverify.estimators.filters import LinearFilter, Tweedie
from pyverify.estimators.mixtures import ModelFilter
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.fingerprints import Fingerprints
from pyverify.noise.bench.simulated import ModelBench

_CLASSES = {
    "resnet": "resnet.ResNetEstimator",
    "score": "score.ScoreEstimator",
    "matched": "filters.LinearFilter",
    "weighted": "mixtures.WeightedFilter",
    "oracle": "mixtures.OracleFilter",
    "mixture": "mixtures.MixtureFilter",
    "mixture-weighted": "mixtures.WeightedMixtureFilter",
    "tweedie": "filters.Tweedie",
}
KINDS = tuple(_CLASSES)


@dataclass(frozen=True, eq=False)
class Recipe:
    """What training needs besides the card. `steps` and `width` are None for the effort's own."""

    prior: Floats
    steps: int | None
    width: int | None
    device: str | None


def make_estimator(card: Card, bench: Bench, recipe: Recipe) -> Estimator:
    """The estimator of the card's kind. Only the networks import torch."""
    if card.kind == "resnet":
        from pyverify.estimators.regression import fit_resnet

        return fit_resnet(
            card, bench, recipe.prior, steps=recipe.steps, width=recipe.width, device=recipe.device
        )
    if card.kind == "score":
        from pyverify.estimators.score import ScoreEstimator

        return ScoreEstimator.fit(card, bench, recipe.device)
    if card.kind in ("matched", "tweedie"):
        linear = card, bench.weights, bench.filter_mean()
        return LinearFilter(*linear) if card.kind == "matched" else Tweedie(*linear, recipe.prior)
    if not (isinstance(bench, ModelBench) and bench.model.laws and bench.periodic):
        raise InputError(
            f"the {card.kind} filter needs whole maps of a model whose spectrum varies from map to "
            "map. For other noise, train the score estimator."
        )
    return cast(type[ModelFilter], _class(card.kind))(
        card, bench.model.surrogate(), bench.matched.source
    )


def load_estimator(path: str | PathLike[str], *, device: str | None = None) -> Estimator:
    """An estimator that `save` or `pyverify train` wrote. No code in the file is run."""
    header, arrays = read_weights(Path(path))
    with explaining(f"{path} is damaged, or from a newer pyverify", Card):
        card = Card.model_validate_json(header)
    try:
        estimator = _class(card.kind).restore(card, arrays, device)
        if card.twin_settings is not None:
            twin_card = card.model_copy(update={"settings": card.twin_settings})
            estimator.twin = _class(card.kind).restore(twin_card, under("twin", arrays), device)
        if card.cutouts_used:
            estimator.trained_on = Fingerprints(card.shape, arrays["trained_on"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged: its arrays do not fit its header ({error})"
        ) from error
    return estimator


def _class(kind: str) -> type[Estimator]:
    module, name = _CLASSES[kind].split(".")
    found: type[Estimator] = getattr(import_module(f"pyverify.estimators.{module}"), name)
    return found
