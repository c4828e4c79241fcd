"""Estimators whose verdict is known beforehand. The tests and the benchmark share them."""

import numpy as np

import pyverify
from pyverify.data.shapes import resolve_template
from pyverify.noise.bench.base import Purpose

AMPLITUDES = "0:6sigma:13"


def small(name, side=32, **changes):
    return pyverify.model(name, shape=(side, side), **changes)


def predictions(estimator, model, template, count, seed=0, steps=13):
    """The table that `estimator(maps, amplitudes)` gives on the maps of `simulate --inject`."""
    matched = pyverify.train("matched", model, template)
    source = model.source(resolve_template(template, model.pixel)).image
    noise = model.draw(count, seed=seed, start=Purpose.INJECTED_FILE)
    amplitudes = np.linspace(0, 6 * matched.card.sigma_mf, steps)
    estimates = [estimator(noise + a * source, np.full(count, a)) for a in amplitudes]
    return {
        "map": np.tile(np.arange(count), steps),
        "amplitude": amplitudes.repeat(count),
        "estimate": np.concatenate(estimates),
    }


def cases(side, count):
    """By name: the right verdict, and a function from a seed to the certification."""
    gaussian, orientation, tilt = (small(x, side) for x in ("red-white", "orientation", "tilt"))
    matched = pyverify.train("matched", gaussian, "extended")

    def trial(estimator, model):
        ceiling = pyverify.ceiling(model, "extended", effort="quick")
        options = {"count": count, "amplitudes": AMPLITUDES, "ceiling": ceiling}
        return lambda seed: pyverify.certify(estimator, model, "extended", seed=seed, **options)

    def leaking(seed):
        def blend(maps, truth):
            return 0.9 * matched(maps) + 0.1 * truth

        table = predictions(blend, gaussian, "extended", count, seed)
        return pyverify.certify(table, gaussian, "extended", seed=seed)

    def ours(kind, model):
        return trial(pyverify.train(kind, model, "extended"), model)

    return {
        "matched filter": ("no-advantage", trial(matched, gaussian)),
        "0.7 times it": ("shrinkage", trial(lambda maps: 0.7 * matched(maps), gaussian)),
        "Tweedie's mean": ("shrinkage", ours("tweedie", gaussian)),
        "oracle on orientation": ("better-linear-filter", ours("oracle", orientation)),
        "rescaling on tilt": ("reweighting", ours("weighted", tilt)),
        "a tenth of the truth leaked": ("impossible", leaking),
    }
