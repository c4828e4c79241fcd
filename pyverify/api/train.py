"""Make an estimator for a noise and a source, and keep some of a user's maps back to test it."""

from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from pyverify.api.noise import NoiseLike, resolve_noise
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError, unknown_name
from pyverify.core.output import guarding_inputs
from pyverify.core.types import Floats
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.data.weights import check_destination
from pyverify.estimators.base import KINDS, Card, Estimator, Recipe, estimator_class
from pyverify.estimators.certification.registration import DEFAULT_PRIOR, Amplitudes
from pyverify.noise.bench.base import Purpose, Request, square

LOSSES = ("plain", "corrected")
_PRIOR_POINTS = 512


@guarding_inputs()
def train(
    kind: str,
    noise: NoiseLike,
    template: TemplateLike,
    *,
    output: str | PathLike[str] | None = None,
    loss: str | None = None,
    prior: str | ArrayLike | None = None,
    attribute: bool = False,
    steps: int | None = None,
    width: int | None = None,
    cutout: int | None = None,
    region: str | None = None,
    mask_above: float | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    **noise_options: Unpack[MapOptions],
) -> Estimator:
    """An estimator of the amplitude: a callable from maps (n, ny, nx) to n values.

    With several bands it takes maps (n, band, ny, nx).

    Args:
        kind: `score` or `resnet`; or, with no network, `matched`, `tweedie`, `weighted`, `oracle`,
            `mixture` or `mixture-weighted`.
        noise: A model or its name, a TOML file, a file of maps, or an array of them.
        template: The source's shape.
        output: Where to save it.
        loss: The ResNet's: `plain` (the default) or `corrected`.
        prior: For `resnet` and `tweedie`: a uniform range such as `"0:6sigma"` (the default) or
            `"0:120"`, or an array of equally likely amplitudes.
        attribute: Also train a twin on the Gaussian surrogate, for `certify` to compare with.
        steps, width: The ResNet's training steps and first channels, in place of the effort's.
        cutout: The side of the maps that it will take, where that is not the whole map.
        region: The part of a user's maps to train on. The default is the first half.
        effort: `quick`, `standard` or `thorough`.
        seed: The same seed gives the same estimator, whatever the number of threads.
        device: Where torch runs. The default is CUDA if there is one.
        mask_above: In a field, leave out objects over this significance, as `ceiling` does.
        noise_options: `beam`, `pixel`, `mask`, `sed` and the others that `ceiling` takes.

    Raises:
        InputError: With a message that names the cause.
    """
    _check_options(kind, loss, prior, attribute, steps, width)
    effort = Effort(effort)
    if output is not None:
        check_destination(Path(output))
    resolved = resolve_noise(noise, mask_above=mask_above, **noise_options)
    (source,) = resolved.templates([template])
    bench = resolved.bench(
        source,
        Request(Purpose.TRAINING, seed=seed, shape=square(cutout), region=region, any_shape=True),
    )
    if kind in ("score", "resnet") and not bench.additive:
        raise InputError(f"{bench.name} counts photons, where no estimator beats `train matched`")
    recipe = Recipe(_prior(prior, bench.sigma), steps, width, device)
    card = Card.model_validate(
        {
            "kind": kind,
            "noise": bench.name,
            "template": source.name,
            "shape": bench.grid.shape,
            "bands": len(bench.source),
            "sigma_mf": bench.sigma,
            "sigma_mf_error": bench.sigma_error,
            "peak": bench.peak,
            "unit": resolved.description.unit,
            "read": resolved.description.read,
            "seed": seed,
            "effort": effort.value,
            "loss": (loss or LOSSES[0]) if kind == "resnet" else None,
            "design_ratio": bench.sigma / recipe.prior.std()
            if kind in ("resnet", "tweedie")
            else None,
            "region": region,
            "cutouts_used": 0 if bench.drawn else len(bench),
            "notes": bench.notes,
        }
    )
    estimator = estimator_class(kind).fit(card, bench, recipe)
    if attribute:
        estimator.twin = estimator.fit(card, bench.surrogate(), recipe)
    estimator.trained_on = bench.fingerprints()
    if output is not None:
        estimator.save(output)
    return estimator


def _check_options(
    kind: str,
    loss: str | None,
    prior: object,
    attribute: bool,
    steps: int | None,
    width: int | None,
) -> None:
    if kind not in KINDS:
        raise unknown_name("estimator", kind, KINDS)
    if loss is not None and loss not in LOSSES:
        raise unknown_name("loss", loss, LOSSES)
    for name, value, kinds in (
        ("loss", loss, ["resnet"]),
        ("steps", steps, ["resnet"]),
        ("width", width, ["resnet"]),
        ("prior", prior, ["resnet", "tweedie"]),
        ("attribute", attribute or None, ["resnet", "score"]),
    ):
        if value is not None and kind not in kinds:
            raise InputError(f"--{name} goes with {' or '.join(kinds)}, not with {kind}")
    if (steps is not None and steps < 1) or (width is not None and not 1 <= width <= 256):
        raise InputError("the steps must be 1 or more, and the width from 1 to 256")


def _prior(prior: str | ArrayLike | None, sigma: float) -> Floats:
    """Sorted, equally likely amplitudes."""
    middles = (np.arange(_PRIOR_POINTS) + 0.5) / _PRIOR_POINTS
    if prior is None or isinstance(prior, str):
        return np.quantile(Amplitudes.parse(prior or DEFAULT_PRIOR).values(sigma), middles)
    values = np.sort(np.asarray(prior, float), axis=None)
    if not (values.size > 1 and np.isfinite(values).all() and values[0] < values[-1]):
        raise InputError("a prior needs finite amplitudes that are not all equal")
    return values if values.size <= _PRIOR_POINTS else np.quantile(values, middles)
