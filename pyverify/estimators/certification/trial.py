"""Running an estimator on injected sources, so that it can learn the truth only from the map.

Each call gets a new array of different noise maps, with the amplitudes in a random order.
"""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.types import Floats, Integers
from pyverify.estimators.base import Estimator
from pyverify.estimators.certification.measurement import Performance
from pyverify.estimators.filters import OracleFilter
from pyverify.noise.bench.base import Bench
from pyverify.noise.model import draw_latents

Function = Callable[..., Any]

_CHECKED_MAPS = 4
_PILOT_MAPS = 128
_STRAIGHT = 1e-3
"""How far, in σ_MF, an estimate may lie from the line through its map's first and last."""


def run_trial(estimator: Function, bench: Bench, amplitudes: Floats, jitter: float) -> Performance:
    """The estimator's answers on each map at each amplitude. `jitter` misplaces each map's source.

    A filter's estimates lie on a straight line for each map. If the first maps show that at every
    amplitude, the rest get both ends and one amplitude between. One map off its line undoes that.
    """
    if not isinstance(estimator, Estimator):
        _check_maps_are_taken_singly(estimator, bench, amplitudes)
    shifts, straight = not jitter and _shifts(estimator, bench, amplitudes), True
    blocks, answers, outputs, abridged, seed = bench.blocks(), [], [], [], bench.seed
    offsets = stream(seed, "jitter").normal(0, jitter, (len(bench), 2))
    responses = np.ones(len(bench))
    fractions = (amplitudes - amplitudes[0]) / np.ptp(amplitudes)

    def ask(block: Integers, noise: Floats, asked: Floats) -> Floats:
        sources = bench.displaced(offsets[block]) if jitter else bench.source
        responses[block] = bench.filtered(sources)
        return _answers(estimator, bench, block, noise, asked, sources)

    def line(ends: Floats) -> Floats:
        return np.asarray(ends[:, :1] + fractions * (ends[:, -1:] - ends[:, :1]))

    def agree(first: Floats, second: Floats) -> bool:
        return bool(np.abs(first - second).max() < _STRAIGHT * bench.sigma)

    for number, (block, noise) in enumerate(
        track(bench.stream(), "Injecting sources", len(blocks))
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
    estimates, filtered = np.concatenate(answers), np.concatenate(outputs)
    return Performance(
        amplitudes, estimates, filtered, bench.groups, bench.sigma, responses if jitter else None
    )


@contextmanager
def as_function(estimator: Function, device: str | None) -> Iterator[Function]:
    """A function of NumPy maps. A torch module is in eval mode for the block only."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(estimator, torch.nn.Module):
        yield estimator
        return
    with _evaluating(estimator, device) as function:
        yield function


def _check_maps_are_taken_singly(estimator: Function, bench: Bench, amplitudes: Floats) -> None:
    """Refuse an estimator whose answer for one map depends on the others in its batch.

    Every batch of a trial has the same mix of amplitudes, so one that centres or scales its batch
    would be told the mean amplitude. Some maps are shown twice in faint company and once in
    bright. An estimator that draws random numbers differs between the first two as well.
    """
    count = len(bench.blocks()[0])
    noise, kept = bench.read(np.arange(count)), max(2, count // 4)

    def answers(company: float) -> Floats:
        chosen = np.r_[np.resize(amplitudes, kept), np.full(count - kept, company)]
        return _call(estimator, noise + chosen[:, None, None, None] * bench.source, chosen, {})[
            :kept
        ]

    first, again, other = map(answers, amplitudes[[0, 0, -1]])
    chance, change = np.sqrt(np.mean((again - first) ** 2)), other - (first + again) / 2
    size, slack = np.sqrt(np.mean(change**2)), 10 * _STRAIGHT * bench.sigma
    if size > 4 * chance + slack or abs(change.mean()) > 6 * chance / kept**0.5 + slack:
        raise InputError(
            f"the estimator's answer for a map moves by {size / bench.sigma:.2g} σ_MF when the "
            "other maps in its batch get brighter sources, so its bias cannot be measured. Make it "
            "treat each map alone: centre and scale by fixed numbers, and not by the batch's own."
        )


def _shifts(estimator: Function, bench: Bench, amplitudes: Floats) -> bool:
    """Whether it is one of ours that is built to shift with this source, and a few maps agree."""
    if not (isinstance(estimator, Estimator) and estimator.shifts):
        return False
    block, probes = np.arange(_CHECKED_MAPS), np.linspace(amplitudes[0], amplitudes[-1], 3)
    errors = _answers(estimator, bench, block, bench.read(block), probes, bench.source) - probes
    if np.ptp(errors, axis=1).max() < 10 * _STRAIGHT * bench.sigma:
        return True
    if estimator.card.kind != "matched" and estimator.card.template != bench.template.name:
        raise InputError(
            f"the estimator was made for the template {estimator.card.template}, not "
            f"{bench.template.name}"
        )
    return False


def _answers(
    estimator: Function,
    bench: Bench,
    block: Integers,
    noise: Floats,
    amplitudes: Floats,
    sources: Floats,
) -> Floats:
    """The estimates at amplitudes that all maps share, or that have a row a map."""
    told = {}
    if isinstance(estimator, OracleFilter) and bench.mixture is not None:
        if list(estimator.model.laws) != list(bench.mixture.model.laws):
            raise InputError(
                f"the oracle was made for {estimator.card.noise}, whose latent is not that "
                f"of {bench.name}"
            )
        told["latents"] = draw_latents(
            bench.mixture.model, bench.numbers[block].tolist(), bench.seed
        )
    rows, rounds = np.indices((len(block), amplitudes.shape[-1]))
    answers, sources = np.empty(rounds.shape), np.broadcast_to(sources, noise.shape)
    for columns in stream(bench.seed, "amplitude order", block[0]).permuted(rounds, axis=1).T:
        maps, chosen = (
            np.empty(noise.shape),
            np.broadcast_to(amplitudes, rounds.shape)[rows[:, 0], columns],
        )
        for one, plain, source, amplitude in zip(maps, noise, sources, chosen, strict=True):
            np.multiply(source, amplitude, out=one)  # Map by map, it stays in the cache.
            one += plain
        answers[rows[:, 0], columns] = _call(estimator, maps, chosen, told)
    return answers


def _call(estimator: Function, maps: Floats, amplitudes: Floats, told: dict[str, Floats]) -> Floats:
    """The estimates for one batch, or a message that names the amplitude and the cause."""
    maps = maps[:, 0] if maps.shape[1] == 1 else maps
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
    except ValueError, TypeError:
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


@contextmanager
def _evaluating(module: Any, device: str | None) -> Iterator[Function]:
    """Run a torch module in eval mode, without gradients, in its own precision and place.

    It gets (n, ny, nx), or (n, 1, ny, nx) if it cannot take that. A named device gets a copy.
    """
    import torch

    from pyverify.core.tensors import choose_device, full_precision

    if device is not None:
        module = copy.deepcopy(module).to(choose_device(device))
    tensors = (x for x in chain(module.parameters(), module.buffers()) if x.is_floating_point())
    like = next(tensors, torch.zeros((), dtype=torch.float64))
    modes = [(part, part.training) for part in module.modules()]
    needs_channel = False

    def function(maps: Floats) -> Any:
        nonlocal needs_channel
        with torch.no_grad():
            batch = torch.as_tensor(maps).to(like)
            if needs_channel:
                return module(batch[:, None])
            try:
                return module(batch)
            except (RuntimeError, ValueError, IndexError) as error:
                try:
                    answer = module(batch[:, None])
                except (RuntimeError, ValueError, IndexError) as second:
                    raise RuntimeError(f"{error}; and with a channel axis: {second}") from second
                needs_channel = True
                return answer

    module.eval()
    try:
        with full_precision():
            yield function
    finally:
        for part, training in modes:
            part.training = training
