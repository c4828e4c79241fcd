"""Running an estimator on injected sources, so that it can learn the truth only from the map.

Each call gets a new array of different noise maps, with the amplitudes in a random order.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.types import Floats, Integers
from pyverify.estimators.base import Estimator
from pyverify.estimators.bench.base import Bench
from pyverify.estimators.bench.simulated import ModelBench
from pyverify.estimators.mixtures import OracleFilter

Function = Callable[..., Any]

_CHECKED_MAPS = 4
_RESPONSE_TOLERANCE = 0.01


def run_trial(
    estimator: Function, bench: Bench, amplitudes: Floats, seed: int, count: int | None = None
) -> tuple[Floats, Floats]:
    """On the first `count` maps: the estimates (maps, amplitudes), and the filtered noise."""
    response = _known_response(estimator, bench, amplitudes)
    asked = {None: amplitudes, "shifts": amplitudes[:1], "scales": amplitudes[[0, -1]]}[response]
    answers, outputs = [], []
    for block, noise in track(bench.stream(count), "Injecting sources", len(bench.blocks(count))):
        answers.append(_answers(estimator, bench, block, noise, asked, seed))
        outputs.append(bench.filtered(noise))
    return _extended(np.concatenate(answers), amplitudes, response), np.concatenate(outputs)


@contextmanager
def as_function(estimator: Function, device: str | None) -> Iterator[Function]:
    """A function of NumPy maps. A torch module is in eval mode for the block only."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(estimator, torch.nn.Module):
        yield estimator
        return
    from pyverify.estimators.certification.modules import evaluating

    with evaluating(estimator, device) as function:
        yield function


def _known_response(estimator: Function, bench: Bench, amplitudes: Floats) -> str | None:
    """How one of our estimators follows the amplitude, once a few maps have confirmed it."""
    if not isinstance(estimator, Estimator) or estimator.response is None:
        return None
    block, probes = np.arange(_CHECKED_MAPS), np.linspace(amplitudes[0], amplitudes[-1], 4)
    answers = _answers(estimator, bench, block, bench.read(block), probes, 0)
    gaps = answers - _extended(answers[:, [0, -1]], probes, estimator.response)
    if np.abs(gaps).max() < _RESPONSE_TOLERANCE * bench.sigma:
        return estimator.response
    if estimator.card.template != bench.template.name:
        raise InputError(
            f"the estimator was made for the template {estimator.card.template}, not "
            f"{bench.template.name}"
        )
    return None


def _extended(answers: Floats, amplitudes: Floats, response: str | None) -> Floats:
    """The estimates at every amplitude, from those at the first, or at the first and the last."""
    if response is None:
        return answers
    first, steps = answers[:, :1], amplitudes - amplitudes[0]
    return np.asarray(
        first + steps * (1 if response == "shifts" else (answers[:, -1:] - first) / steps[-1])
    )


def _answers(
    estimator: Function, bench: Bench, block: Integers, noise: Floats, amplitudes: Floats, seed: int
) -> Floats:
    told = {}
    if isinstance(estimator, OracleFilter) and isinstance(bench, ModelBench):
        if list(estimator.model.laws) != list(bench.model.laws):
            raise InputError(
                f"the oracle was made for {estimator.card.noise}, whose latent is not that "
                f"of {bench.name}"
            )
        told["latents"] = bench.latents(block)
    rounds = np.tile(np.arange(len(amplitudes)), (len(block), 1))
    answers = np.empty(rounds.shape)
    for columns in stream(seed, "amplitude order", block[0]).permuted(rounds, axis=1).T:
        maps = np.empty(noise.shape)
        for one, plain, amplitude in zip(maps, noise, amplitudes[columns], strict=True):
            np.multiply(bench.source, amplitude, out=one)  # Map by map, it stays in the cache.
            one += plain
        answers[np.arange(len(block)), columns] = _call(estimator, maps, amplitudes[columns], told)
    return answers


def _call(estimator: Function, maps: Floats, amplitudes: Floats, told: dict[str, Floats]) -> Floats:
    """The estimates for one batch, or a message that names the amplitude and the cause."""
    shape, span = maps.shape, f"amplitudes {amplitudes.min():.4g} to {amplitudes.max():.4g}"
    try:
        answer = estimator(maps, **told)
    except (Exception, SystemExit) as error:
        culprit = None if told else _culprit(estimator, maps, amplitudes, type(error))
        where = f"at {span}" if culprit is None else f"at amplitude {culprit:.4g}"
        raise InputError(
            f"the estimator raised {type(error).__name__} {where}, on maps of shape "
            f"{shape}: {error}"
        ) from error
    try:
        values = np.ma.asarray(
            answer.detach().cpu().double() if hasattr(answer, "detach") else answer
        )
    except (ValueError, TypeError):
        values = np.ma.asarray(None)
    if values.dtype.kind not in "iuf":
        raise InputError(
            f"the estimator returned {type(answer).__name__} of {values.dtype}, not real "
            f"numbers, at {span}"
        )
    if values.shape[:1] != shape[:1] or values.size != shape[0]:
        raise InputError(
            f"the estimator returned shape {values.shape} for maps of shape {shape} at {span}. "
            f"It must return one amplitude a map, shape ({shape[0]},)."
        )
    estimates: Floats = np.ma.filled(values.astype(float), np.nan).ravel()
    if (bad := ~(np.abs(estimates) < 1e100)).any():
        first = np.flatnonzero(bad)[amplitudes[bad].argmin()]
        cause = "NaN" if np.isnan(estimates[first]) else estimates[first]
        raise InputError(
            f"the estimator returned {cause} at amplitude {amplitudes[first]:.4g} "
            f"({bad.sum()} of a batch of {shape[0]} estimates are not finite)"
        )
    return estimates


def _culprit(
    estimator: Function, maps: Floats, amplitudes: Floats, kind: type[BaseException]
) -> float | None:
    """The lowest amplitude whose map raises that error by itself."""
    for index in np.argsort(amplitudes):
        try:
            estimator(maps[[index, index]])
        except (Exception, SystemExit) as error:
            if isinstance(error, kind):
                return float(amplitudes[index])
    return None
