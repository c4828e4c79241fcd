"""Is my estimator's gain real?"""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from pyverify.api.bench import model_bench, resolve_scene, trial_bench
from pyverify.api.noise import NoiseLike, NoiseOptions
from pyverify.api.optics import TemplateLike
from pyverify.api.register import load_registration
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound
from pyverify.core.templates import Template
from pyverify.estimators.base import Estimator
from pyverify.estimators.bench.amplitudes import DEFAULT_AMPLITUDES, Amplitudes
from pyverify.estimators.bench.base import DEFAULT_COUNT, Bench
from pyverify.estimators.bench.simulated import ModelBench, Purpose
from pyverify.estimators.catalogue import load_estimator
from pyverify.estimators.certification.judge import Terms, judge_function, judge_table
from pyverify.estimators.certification.registration import (
    Registration,
    noise_digest,
    source_moments,
)
from pyverify.estimators.certification.result import BandRule, Certification
from pyverify.estimators.certification.table import COLUMNS, Predictions
from pyverify.estimators.certification.trial import Function, as_function
from pyverify.information.matched_filter import MatchedFilter
from pyverify.information.preparation.tiles import MIN_GROUPS
from pyverify.information.result import Ceiling
from pyverify.io.callables import load_callable
from pyverify.io.tables import TABLE_ENDINGS, read_columns
from pyverify.noise.maps import MapSet
from pyverify.noise.model import NoiseModel

EstimatorLike = Function | str | PathLike[str] | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class _Plan:
    """The options that a registration fixes. None is an option that was not given."""

    count: int | None
    amplitudes: Amplitudes | None
    cutout: int | None
    region: str | None
    seed: int | None


def certify(
    estimator: EstimatorLike,
    noise: NoiseLike,
    template: TemplateLike | None = None,
    *,
    count: int | None = None,
    amplitudes: str | None = None,
    cutout: int | None = None,
    region: str | None = None,
    ceiling: Ceiling | None = None,
    registration: str | PathLike[str] | None = None,
    twin: EstimatorLike | None = None,
    seed: int | None = None,
    device: str | None = None,
    **noise_options: Unpack[NoiseOptions],
) -> Certification:
    """Inject sources into noise, and say whether the estimator beats the matched filter, and how.

    Args:
        estimator: A callable from maps (n, ny, nx) to n amplitudes, a torch module, a file from
            `train`, `"FILE.py:NAME"`, or predictions on maps from `simulate(inject=...)`: a text
            table, a dict or a data frame with the columns `map`, `amplitude` and `estimate`.
        noise: A model or its name, a TOML file, a file of maps, or an array of them.
        template: The source's shape. The default is that of the registration, or of our estimator.
        count: The number of noise maps. The default is 4000, or all of a user's if they are fewer.
        amplitudes: `LOW:HIGH:STEPS`. The default is `"0:6sigma:41"`.
        cutout: The side of the maps that the estimator takes, where that is not the whole map.
        region: The held-out part of a user's maps: `MAPS`, `ROWS,COLUMNS` or all three, each `A:B`.
        ceiling: A result of `pyverify.ceiling` for this model, in place of the quick upper bound.
        registration: A file from `register`, which fixes the options and the ceiling.
        twin: The same network trained on the Gaussian surrogate, for attribution.
        seed: Of a model's maps; for a table, that of `simulate`. The default is 0.
        device: Where torch runs.
        noise_options: `beam`, `pixel`, `periodic`, `mask` and `depth`.

    Raises:
        InputError: With a message that names the cause.
    """
    plan = _Plan(
        count, None if amplitudes is None else Amplitudes.parse(amplitudes), cutout, region, seed
    )
    registered = None if registration is None else load_registration(registration)
    name, subject = _resolve_estimator(estimator, device)
    ours = subject if isinstance(subject, Estimator) else None
    if template is None:
        if (known := registered or (ours.card if ours else None)) is None:
            raise InputError("give --template, the shape of the source that the estimator measures")
        template = known.template
    resolved, shape = resolve_scene(noise, template, **noise_options)
    upper = None if ceiling is None else _upper_bound(ceiling, resolved, shape)
    if registered is not None:
        plan, upper = _follow(registered, plan, resolved, shape), registered.upper
    rule = BandRule() if registered is None else registered.rule
    terms = Terms(name, rule, plan.seed or 0, upper, _assumption(subject, resolved, plan.region))

    if isinstance(subject, Predictions):
        if twin is not None or (registered is None and (count or amplitudes)):
            raise InputError("a table has its own maps and amplitudes, and cannot have a twin")
        bench = _table_bench(subject, resolved, shape, plan)
        if registered is not None:
            _check_registered_table(subject, registered, bench)
        result = judge_table(subject, bench, terms)
    else:
        bench = _function_bench(ours, resolved, shape, plan)
        injected = (plan.amplitudes or Amplitudes.parse(DEFAULT_AMPLITUDES)).values(bench.sigma)
        second = (ours and ours.twin) if twin is None else _resolve_estimator(twin, device)[1]
        if isinstance(second, Predictions):
            raise InputError("a twin must be a callable or a saved estimator, not a table")
        with ExitStack() as stack:
            function = stack.enter_context(as_function(subject, device))
            second = None if second is None else stack.enter_context(as_function(second, device))
            result = judge_function(function, bench, injected, terms, second)
    return result.model_copy(
        update={
            "design_ratio": ours and ours.card.design_ratio,
            "registration": registered and registered.digest,
        }
    )


def _resolve_estimator(estimator: Any, device: str | None) -> tuple[str, Function | Predictions]:
    """A name to show, and the function or the table."""
    if isinstance(estimator, str | PathLike):
        text = fspath(estimator)
        if code := re.fullmatch(r"(.+\.py)(?::([\w.]*))?", text):
            return text, load_callable(Path(code[1]), code[2] or "")
        if text.lower().endswith(TABLE_ENDINGS):
            return text, Predictions.of(read_columns(Path(text), COLUMNS), text)
        return text, load_estimator(text, device=device)
    if isinstance(estimator, Estimator):
        return estimator.card.kind, estimator
    if callable(estimator):
        return getattr(estimator, "__name__", type(estimator).__name__), estimator
    if hasattr(estimator, "keys"):
        return "the table", Predictions.of(estimator, "the table")
    raise InputError(
        f"an estimator is a callable, a file or a table, not {type(estimator).__name__}"
    )


def _assumption(
    subject: Function | Predictions, noise: NoiseModel | MapSet, region: str | None
) -> str | None:
    if isinstance(subject, Predictions):
        return "these maps and their amplitudes played no part in training or tuning it"
    if isinstance(subject, Estimator) or isinstance(noise, NoiseModel):
        return None
    held_out = noise.name if region is None else f"the region {region} of {noise.name}"
    return f"{held_out} played no part in training or tuning it"


def _function_bench(
    ours: Estimator | None, noise: NoiseModel | MapSet, template: Template, plan: _Plan
) -> Bench:
    cutout = plan.cutout
    if ours is not None:
        ny, nx = ours.card.shape
        if (
            cutout is None
            and ny == nx
            and (noise.shape != (ny, nx) or (isinstance(noise, MapSet) and len(noise) < MIN_GROUPS))
        ):
            cutout = ny
        if (given := noise.shape if cutout is None else (cutout, cutout)) != (ny, nx):
            raise InputError(
                f"the estimator takes maps of {ny} × {nx} px, not {given[0]} × {given[1]}"
            )
    return trial_bench(
        noise,
        template,
        Purpose.CERTIFYING,
        DEFAULT_COUNT if plan.count is None else plan.count,
        seed=plan.seed or 0,
        cutout=cutout,
        region=plan.region,
        trained=None if ours is None else ours.trained_on,
    )


def _table_bench(
    table: Predictions, noise: NoiseModel | MapSet, template: Template, plan: _Plan
) -> Bench:
    purpose, seed = Purpose.INJECTED_FILE, plan.seed or 0
    if isinstance(noise, NoiseModel):
        return model_bench(noise, template, purpose + table.maps, seed, plan.cutout, plan.region)
    return trial_bench(
        noise,
        template,
        purpose,
        int(table.maps[-1]) + 1,
        seed=seed,
        cutout=plan.cutout,
        region=plan.region,
    )


def _upper_bound(ceiling: Ceiling, noise: NoiseModel | MapSet, template: Template) -> Bound | None:
    cell = ceiling.cell(template.name)
    if isinstance(noise, MapSet):
        raise InputError("a ceiling bounds a model's maps only; for your own, none is known")
    same = noise.model_copy(
        update={key: (ceiling.model or {}).get(key) for key in ("name", "about")}
    )
    sigma = MatchedFilter.for_model(noise, template).sigma
    if same.model_dump(mode="json") != ceiling.model or not np.isclose(
        cell.sigma_mf, sigma, atol=0
    ):
        raise InputError(
            f"the ceiling is that of {ceiling.noise}, and not of this noise and template"
        )
    return cell.upper


def _follow(
    registered: Registration, given: _Plan, noise: NoiseModel | MapSet, template: Template
) -> _Plan:
    """The registered options, once it is clear that nothing given contradicts them."""
    if noise_digest(noise) != registered.noise_digest:
        raise InputError(f"this noise is not the one that was registered, {registered.noise}")
    moments = registered.source_moments
    if not np.allclose(source_moments(noise, template), moments, rtol=1e-6, atol=1e-6 * moments[1]):
        raise InputError(
            f"this template and beam are not those that were registered, {registered.template}"
        )
    for name, value in vars(given).items():
        if value is not None and value != getattr(registered, name):
            raise InputError(f"the registration fixes --{name}, so leave that option out", value)
    return _Plan(**{name: getattr(registered, name) for name in vars(given)})


def _check_registered_table(table: Predictions, registered: Registration, bench: Bench) -> None:
    wanted = registered.amplitudes.values(bench.sigma)
    same = wanted.shape == table.amplitudes.shape and np.allclose(
        table.amplitudes, wanted, atol=0.01 * bench.sigma
    )
    count = registered.count if isinstance(bench, ModelBench) else min(registered.count, len(bench))
    if not same or not np.array_equal(table.maps, np.arange(count)):
        raise InputError(
            f"the registration asks for maps 0 to {count - 1} at {len(wanted)} amplitudes from "
            f"{wanted[0]:.6g} to {wanted[-1]:.6g}, and the table has others"
        )
