"""Is my estimator's gain real?"""

from contextlib import ExitStack
from os import PathLike
from typing import Unpack

import numpy as np

from pyverify.api.bench import model_bench, resolve_scene, trial_bench
from pyverify.api.estimators import EstimatorLike, resolve_estimator
from pyverify.api.noise import NoiseLike
from pyverify.api.register import load_registration
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound
from pyverify.core.templates import Template
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.tiles import MIN_GROUPS
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.estimators.base import Estimator
from pyverify.estimators.certification.judge import Terms, judge_function, judge_table
from pyverify.estimators.certification.registration import TrialPlan, check_registered_table, follow
from pyverify.estimators.certification.result import RangeRule, Certification
from pyverify.estimators.certification.table import Predictions
from pyverify.estimators.certification.trial import Function, as_function
from pyverify.information.result import Ceiling
from pyverify.noise.bench.amplitudes import DEFAULT_AMPLITUDES, Amplitudes
from pyverify.noise.bench.base import DEFAULT_COUNT, Bench
from pyverify.noise.bench.simulated import Purpose
from pyverify.noise.model import NoiseModel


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
    **noise_options: Unpack[MapOptions],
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
    plan = TrialPlan(
        count, None if amplitudes is None else Amplitudes.parse(amplitudes), cutout, region, seed
    )
    registered = None if registration is None else load_registration(registration)
    name, subject = resolve_estimator(estimator, device)
    ours = subject if isinstance(subject, Estimator) else None
    if template is None:
        if (known := registered or (ours.card if ours else None)) is None:
            raise InputError("give --template, the shape of the source that the estimator measures")
        template = known.template
    resolved, shape = resolve_scene(noise, template, **noise_options)
    upper = None if ceiling is None else _upper_bound(ceiling, resolved, shape)
    if registered is not None:
        plan, upper = follow(registered, plan, resolved, shape), registered.upper
    rule = RangeRule() if registered is None else registered.rule
    terms = Terms(name, rule, plan.seed or 0, upper, _assumption(subject, resolved, plan.region))

    if isinstance(subject, Predictions):
        if twin is not None or (registered is None and (count or amplitudes)):
            raise InputError("a table has its own maps and amplitudes, and cannot have a twin")
        bench = _table_bench(subject, resolved, shape, plan)
        if registered is not None:
            check_registered_table(subject, registered, bench)
        result = judge_table(subject, bench, terms)
    else:
        bench = _function_bench(ours, resolved, shape, plan)
        injected = (plan.amplitudes or Amplitudes.parse(DEFAULT_AMPLITUDES)).values(bench.sigma)
        second = (ours and ours.twin) if twin is None else resolve_estimator(twin, device)[1]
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


def _assumption(
    subject: Function | Predictions, noise: NoiseModel | Dataset, region: str | None
) -> str | None:
    if isinstance(subject, Predictions):
        return "these maps and their amplitudes played no part in training or tuning it"
    if isinstance(subject, Estimator) or isinstance(noise, NoiseModel):
        return None
    held_out = noise.name if region is None else f"the region {region} of {noise.name}"
    return f"{held_out} played no part in training or tuning it"


def _function_bench(
    ours: Estimator | None, noise: NoiseModel | Dataset, template: Template, plan: TrialPlan
) -> Bench:
    cutout = plan.cutout
    if ours is not None:
        ny, nx = ours.card.shape
        if (
            cutout is None
            and ny == nx
            and (
                noise.shape != (ny, nx) or (isinstance(noise, Dataset) and len(noise) < MIN_GROUPS)
            )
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
    table: Predictions, noise: NoiseModel | Dataset, template: Template, plan: TrialPlan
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


def _upper_bound(ceiling: Ceiling, noise: NoiseModel | Dataset, template: Template) -> Bound | None:
    cell = ceiling.cell(template.name)
    if isinstance(noise, Dataset):
        raise InputError("a ceiling bounds a model's maps only; for your own, none is known")
    same = noise.model_copy(
        update={key: (ceiling.model or {}).get(key) for key in ("name", "about")}
    )
    sigma = noise.matched_filter(template).sigma
    if same.model_dump(mode="json") != ceiling.model or not np.isclose(
        cell.sigma_mf, sigma, atol=0
    ):
        raise InputError(
            f"the ceiling is that of {ceiling.noise}, and not of this noise and template"
        )
    return cell.upper
