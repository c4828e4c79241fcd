"""Is my estimator's gain real? A registration fixes the terms of that test before any training."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from pyverify.api.noise import NoiseLike, resolve_noise
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound
from pyverify.core.lengths import to_pixels
from pyverify.core.output import check_writable, guarding_inputs, replacing
from pyverify.core.progress import watching
from pyverify.core.types import Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.documents import explaining
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.data.tables import TABLE_ENDINGS, read_columns
from pyverify.data.weights import load_callable
from pyverify.estimators.base import Estimator, load_estimator
from pyverify.estimators.certification.catalogued import Photometry
from pyverify.estimators.certification.judge import (
    Terms,
    judge_function,
    judge_photometry,
    judge_table,
)
from pyverify.estimators.certification.registration import (
    DEFAULT_AMPLITUDES,
    JITTERED_AMPLITUDES,
    Amplitudes,
    Registration,
    TrialPlan,
    check_registered_table,
    follow,
    source_moments,
)
from pyverify.estimators.certification.result import Certification, RangeRule
from pyverify.estimators.certification.table import COLUMNS, Predictions
from pyverify.estimators.certification.trial import Function, as_function
from pyverify.information.bracket import Options, find_cells
from pyverify.information.result import Ceiling
from pyverify.noise.bench.base import DEFAULT_COUNT, Bench, Purpose, Request, square
from pyverify.noise.interface import Noise

EstimatorLike = Function | str | PathLike[str] | Mapping[str, ArrayLike]
MEASURE = "measure"
_MEASURED_AMPLITUDES = "0:6sigma:7"
_MAX_BYTES = 2**20


def certify(
    estimator: EstimatorLike,
    noise: NoiseLike,
    template: TemplateLike | None = None,
    *,
    count: int | None = None,
    amplitudes: str | None = None,
    cutout: int | None = None,
    region: str | None = None,
    mask_above: float | None = None,
    jitter: str | None = None,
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
            With several bands the maps are (n, band, ny, nx). The word `"measure"` tests that
            command on the whole of your fields.
        noise: A model or its name, a TOML file, a file of maps, or an array of them.
        template: The source's shape. The default is that of the registration, or of our estimator.
        count: The number of noise maps, or of cutouts of a user's maps. The default is 4000.
        amplitudes: `LOW:HIGH:STEPS`. The default is `"0:6sigma:41"`.
        cutout: The side of the maps that the estimator takes, where that is not the whole map.
        region: The held-out part of a user's maps: `MAPS`, `ROWS,COLUMNS` or all three, each `A:B`.
        jitter: Misplace each source by this rms along each axis, such as `"2arcsec"` or `"0.3px"`.
        ceiling: A result of `pyverify.ceiling` for this noise, in place of the quick upper bound.
        registration: A file from `register`, which fixes the options and the ceiling.
        twin: The same network trained on the Gaussian surrogate, for attribution.
        seed: Of a model's maps; for a table, that of `simulate`. The default is 0.
        device: Where torch runs.
        mask_above: In a field, leave out objects over this significance, as `ceiling` does.
        noise_options: `beam`, `pixel`, `mask`, `sed` and the others that `ceiling` takes.

    Raises:
        InputError: With a message that names the cause.
    """
    asked = None if amplitudes is None else Amplitudes.parse(amplitudes)
    plan = TrialPlan(count, asked, cutout, region, seed, jitter)
    registered = None if registration is None else load_registration(registration)
    measuring = isinstance(estimator, str) and estimator == MEASURE
    name, subject = (MEASURE, None) if measuring else _resolve_estimator(estimator, device)
    ours = subject if isinstance(subject, Estimator) else None
    if template is None and measuring and registered is None:
        template = "compact"
    if template is None:
        if (known := registered or (ours.card if ours else None)) is None:
            raise InputError("give --template, the shape of the source that the estimator measures")
        template = known.template
    resolved = resolve_noise(noise, mask_above=mask_above, **noise_options)
    (source,) = resolved.templates([template])
    if registered is not None:
        plan = follow(registered, plan, resolved, source)
    if isinstance(subject, Predictions):
        if twin is not None or plan.jitter or (registered is None and (count or amplitudes)):
            raise InputError("a table has its own maps, amplitudes and positions, and has no twin")
        wanted = _request(plan, Purpose.INJECTED_FILE, int(subject.maps[-1]) + 1, None)
    else:
        maps = DEFAULT_COUNT if plan.count is None else plan.count
        wanted = replace(_request(plan, Purpose.CERTIFYING, maps, ours), any_shape=measuring)
    bench = resolved.bench(source, wanted)
    upper = None if ceiling is None else _upper_bound(ceiling, resolved, bench)
    terms = Terms(
        name,
        resolved,
        RangeRule() if registered is None else registered.rule,
        upper if registered is None else registered.upper,
        ceiling is not None or registered is not None,
        _assumption(subject, bench, plan.region),
        _jitter(plan.jitter, bench),
    )
    if isinstance(subject, Predictions):
        if registered is not None:
            check_registered_table(subject, registered, bench)
        result = judge_table(subject, bench, terms)
    elif subject is None:
        if twin is not None:
            raise InputError("`measure` fits itself on the maps, so it has no twin")
        injected = plan.amplitudes or Amplitudes.parse(_MEASURED_AMPLITUDES)
        result = judge_photometry(_measure(bench), bench, injected.values(bench.sigma), terms)
    else:
        injected = plan.amplitudes or _default_amplitudes(plan.jitter)
        second = (ours and ours.twin) if twin is None else _resolve_estimator(twin, device)[1]
        if isinstance(second, Predictions):
            raise InputError("a twin must be a callable or a saved estimator, not a table")
        with ExitStack() as stack:
            function = stack.enter_context(as_function(subject, device))
            second = None if second is None else stack.enter_context(as_function(second, device))
            result = judge_function(function, bench, injected.values(bench.sigma), terms, second)
    return result.model_copy(
        update={
            "design_ratio": ours and ours.card.design_ratio,
            "registration": registered and registered.digest,
        }
    )


@guarding_inputs()
def register(
    noise: NoiseLike,
    template: TemplateLike,
    path: str | PathLike[str],
    *,
    count: int = DEFAULT_COUNT,
    amplitudes: str | None = None,
    cutout: int | None = None,
    region: str | None = None,
    mask_above: float | None = None,
    jitter: str | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    **noise_options: Unpack[MapOptions],
) -> Registration:
    """Compute the ceiling, and write it as JSON with the terms that `certify` must then follow.

    The options are those of `certify`, and the `effort` of `ceiling`. An existing file is never
    replaced.
    """
    path = Path(path)
    injected = _default_amplitudes(jitter) if amplitudes is None else Amplitudes.parse(amplitudes)
    check_writable(path)
    if path.exists():
        raise InputError(f"{path} exists, and a registration never replaces a file", path)
    resolved = resolve_noise(noise, mask_above=mask_above, **noise_options)
    (source,) = resolved.templates([template])
    # Terms that could not be followed are refused now, and not after the training.
    _jitter(
        jitter,
        resolved.bench(source, Request(Purpose.CERTIFYING, count, seed, square(cutout), region)),
    )
    (cell,) = find_cells(resolved, [source], Options(Effort(effort), seed, device))
    terms = Registration(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        noise=resolved.description.noise,
        template=source.name,
        noise_digest=resolved.digests[0],
        source_moments=source_moments(resolved, source),
        lower=cell.lower,
        upper=cell.upper,
        effort=Effort(effort).value,
        rule=RangeRule(),
        amplitudes=injected,
        count=count,
        seed=seed,
        cutout=cutout,
        region=region,
        jitter=jitter,
        read=resolved.description.read,
    )
    sealed = terms.model_copy(update={"digest": terms.expected_digest()})
    with replacing(path) as scratch:
        scratch.write_text(sealed.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return sealed


def load_registration(path: str | PathLike[str]) -> Registration:
    """The registration in that file, unless it was edited."""
    path = Path(path)
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InputError(f"no such registration file: {path}", path)
    with explaining(f"{path} is not a registration that this version can read", Registration):
        registration = Registration.model_validate_json(
            path.read_text(encoding="utf-8-sig", errors="replace")
        )
    if registration.digest != registration.expected_digest():
        raise InputError(f"{path} was changed after it was registered: its digest does not match")
    return registration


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


def _request(plan: TrialPlan, purpose: Purpose, count: int, ours: Estimator | None) -> Request:
    """An estimator of ours knows the shape that it takes, and the pixels that it has seen."""
    shape = square(plan.cutout)
    if ours is None:
        return Request(purpose, count, plan.seed or 0, shape, plan.region)
    if shape not in (None, ours.card.shape):
        ny, nx = ours.card.shape
        raise InputError(
            f"the estimator takes maps of {ny} × {nx} px, not cutouts of {plan.cutout}"
        )
    return Request(purpose, count, plan.seed or 0, ours.card.shape, plan.region, ours.trained_on)


def _measure(bench: Bench) -> Photometry:
    """What `measure` does, with its noise model and its score fitted on the bench's maps."""
    from pyverify.photometry.fluxes import Meter

    meter = Meter.fit(bench.places()[0], bench.template, seed=bench.seed)

    def method(maps: Dataset, index: Integers, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        with watching(lambda items, label, total: items):
            fluxes = meter(maps, index, x, y)
        return fluxes.amplitude, fluxes.linear

    return method


def _default_amplitudes(jitter: str | None) -> Amplitudes:
    """With jitter no estimator can be spared any amplitude, so there are fewer."""
    return Amplitudes.parse(JITTERED_AMPLITUDES if jitter else DEFAULT_AMPLITUDES)


def _jitter(text: str | None, bench: Bench) -> float:
    pixels = 0.0 if text is None else to_pixels(text, bench.pixel)
    if pixels > min(bench.grid.shape) / 10:
        raise InputError(f"a jitter of {text} is over a tenth of the maps' side", text)
    return pixels


def _assumption(
    subject: Function | Predictions | None, bench: Bench, region: str | None
) -> str | None:
    if isinstance(subject, Predictions):
        return (
            f"the table's sources were {bench.template.name}, and that its maps and amplitudes "
            "played no part in training or tuning it"
        )
    if subject is None or isinstance(subject, Estimator) or bench.drawn:
        return None
    held_out = bench.name if region is None else f"the region {region} of {bench.name}"
    return f"{held_out} played no part in training or tuning it"


def _upper_bound(ceiling: Ceiling, noise: Noise, bench: Bench) -> Bound | None:
    """The bound of a ceiling that the user has, once it is clear that it is of this noise."""
    cell, ours = ceiling.cell(bench.template.name), noise.description
    nameless = {"name": "", "about": ""}
    same = (ceiling.model or {}) | nameless == (ours.model or {}) | nameless
    close = abs(cell.sigma_mf / bench.whole_sigma - 1) < (1e-5 if bench.drawn else 0.1)
    if not (same and close and ceiling.read == ours.read):
        raise InputError(
            f"the ceiling is that of {ceiling.noise}, and not of this noise and template"
        )
    return cell.upper
