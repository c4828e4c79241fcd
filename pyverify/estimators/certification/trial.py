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
from pyverify.estimators.filters import OracleFilter
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.simulated import ModelBench

Function = Callable[..., Any]

_CHECKED_MAPS = 4
_PILOT_MAPS = 128
_STRAIGHT = 1e-3
"""How far, in σ_MF, an estimate may lie from the line through its map's first and last."""


def run_trial(
    estimator: Function, bench: Bench, amplitudes: Floats, seed: int, count: int | None = None
) -> tuple[Floats, Floats]:
    """On the first `count` maps: the estimates (maps, amplitudes), and the filtered noise.

    A filter's estimates lie on a straight line for each map. If the first maps show that at every
    amplitude, the rest get both ends and one amplitude between. One map off its line undoes that.
    """
    shifts, straight = _shifts(estimator, bench, amplitudes), True
    blocks, answers, outputs, abridged = bench.blocks(count), [], [], []
    fractions = (amplitudes - amplitudes[0]) / np.ptp(amplitudes)

    def ask(block: Integers, noise: Floats, asked: Floats) -> Floats:
        return _answers(estimator, bench, block, noise, asked, seed)

    def line(ends: Floats) -> Floats:
        return np.asarray(ends[:, :1] + fractions * (ends[:, -1:] - ends[:, :1]))

    def agree(first: Floats, second: Floats) -> bool:
        return bool(np.abs(first - second).max() < _STRAIGHT * bench.sigma)

    for number, (block, noise) in enumerate(
        track(bench.stream(count), "Injecting sources", len(blocks))
    ):
        outputs.append(bench.filtered(noise))
        if shifts:
            answers.append(ask(block, noise, amplitudes[:1]) + amplitudes - amplitudes[0])
            continue
        if straight and block[0] >= _PILOT_MAPS:
            between = stream(seed, "between", number).integers(1, len(amplitudes) - 1, len(block))
            few = ask(block, noise, amplitudes[np.c_[0 * between, between, 0 * between - 1]])
            if straight := agree(line(few)[np.arange(len(block)), between], few[:, 1]):
                answers.append(line(few))
                abridged.append(number)
                continue
        answers.append(ask(block, noise, amplitudes))
        straight = straight and agree(line(answers[-1]), answers[-1])
    for number in [] if straight else abridged:
        answers[number] = ask(blocks[number], bench.read(blocks[number]), amplitudes)
    return np.concatenate(answers), np.concatenate(outputs)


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


def _shifts(estimator: Function, bench: Bench, amplitudes: Floats) -> bool:
    """Whether it is one of ours that is built to shift with this source, and a few maps agree."""
    if not (isinstance(estimator, Estimator) and estimator.shifts):
        return False
    block, probes = np.arange(_CHECKED_MAPS), np.linspace(amplitudes[0], amplitudes[-1], 3)
    errors = _answers(estimator, bench, block, bench.read(block), probes, 0) - probes
    if np.ptp(errors, axis=1).max() < 10 * _STRAIGHT * bench.sigma:
        return True
    if estimator.card.template != bench.template.name:
        raise InputError(
            f"the estimator was made for the template {estimator.card.template}, not "
            f"{bench.template.name}"
        )
    return False


def _answers(
    estimator: Function, bench: Bench, block: Integers, noise: Floats, amplitudes: Floats, seed: int
) -> Floats:
    """The estimates at amplitudes that all maps share, or that have a row a map."""
    told = {}
    if isinstance(estimator, OracleFilter) and isinstance(bench, ModelBench):
        if list(estimator.model.laws) != list(bench.model.laws):
            raise InputError(
                f"the oracle was made for {estimator.card.noise}, whose latent is not that "
                f"of {bench.name}"
            )
        told["latents"] = bench.latents(block)
    rows, rounds = np.indices((len(block), amplitudes.shape[-1]))
    answers = np.empty(rounds.shape)
    for columns in stream(seed, "amplitude order", block[0]).permuted(rounds, axis=1).T:
        maps, chosen = (
            np.empty(noise.shape),
            np.broadcast_to(amplitudes, rounds.shape)[rows[:, 0], columns],
        )
        for one, plain, amplitude in zip(maps, noise, chosen, strict=True):
            np.multiply(bench.source, amplitude, out=one)  # Map by map, it stays in the cache.
            one += plain
        answers[rows[:, 0], columns] = _call(estimator, maps, chosen, told)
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
