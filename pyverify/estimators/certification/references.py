"""What a model says an estimator can reach: the cheap upper bounds, and the reference variances."""

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.threads import thread_map
from pyverify.core.types import Floats, Integers
from pyverify.estimators.certification.result import References
from pyverify.estimators.filters import oracle_estimates
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.simulated import ModelBench
from pyverify.noise.bounds.channels import channels
from pyverify.noise.bounds.latents import LatentTable
from pyverify.noise.bounds.pixels import pixel_law
from pyverify.noise.evidence import tightest_upper
from pyverify.noise.modelled import ModelNoise, complete_data_bound, well_inferable_bound


def quick_upper_bound(bench: ModelBench, seed: int) -> Bound | None:
    """On the ceiling of whole maps, by the methods that take seconds."""
    return tightest_upper(ModelNoise(bench.model).known([bench.template], Effort.QUICK, seed)[0])


def known_latent_bound(bench: ModelBench) -> Bound | None:
    """The bound that holds even for an estimator that is told each map's latent."""
    return well_inferable_bound(LatentTable(bench.model), bench.matched).upper


def chain_upper_bound(bench: ModelBench, seed: int) -> Bound | None:
    """From short posterior chains. Confusion's complete-data bound would pass most leaks."""
    from pyverify.noise.bounds.chains import MATCHED_FILTER, SourceSampler, chain_bracket

    if (
        pixel_law(bench.model) is not None
        or (sampler := SourceSampler.for_model(bench.model)) is None
    ):
        return None
    (bracket,) = chain_bracket(
        sampler, [bench.matched], [MATCHED_FILTER], effort=Effort.QUICK, seed=seed
    )
    return bracket.upper.by("posterior chains")


def on_these_pixels(upper: Bound | None, bench: Bench) -> Bound | None:
    """The bound on the advantage. A cutout holds no more information than its whole map."""
    if upper is None or not isinstance(bench, ModelBench) or bench.periodic:
        return upper
    if not (bench.model.laws or bench.model.structure):
        return upper  # A cutout of Gaussian noise is Gaussian.
    loss = (bench.sigma / bench.matched.sigma) ** 2
    return Estimate(value=upper.value * loss, error=upper.error * loss).by(
        f"{upper.method}, of whole maps"
    )


def reference_variances(bench: Bench, upper: Bound | None) -> References:
    """All but the first are those of whole maps, where the bench has cutouts of a mixture."""
    ensemble = bench.sigma**2
    floor = None if upper is None else ensemble / upper.value
    if not isinstance(bench, ModelBench):
        return References(ensemble=ensemble, cramer_rao=floor)
    whole, complete = (
        bench.matched.sigma**2,
        complete_data_bound(bench.model, bench.matched).details.complete_data,
    )
    known = References(
        ensemble=ensemble,
        weight_map=ensemble,
        oracle=ensemble,
        cramer_rao=floor,
        complete_data=None if complete is None else whole / complete,
    )
    if not bench.model.laws:
        return known
    (gains,) = channels(LatentTable(bench.model.surrogate()), [bench.matched])
    envelope = [(amplitude * whole**0.5, whole / gain) for amplitude, gain in gains.envelope]
    return known.model_copy(
        update={
            "weight_map": whole / gains.weight_map,
            "oracle": whole / gains.oracle,
            "envelope": envelope,
        }
    )


def oracle_outputs(bench: ModelBench) -> tuple[Floats, Floats]:
    """Each map's latent, and the output on its whole noise of the filter that knows it."""
    gaussian = bench.model.surrogate()

    def work(block: Integers) -> tuple[Floats, Floats]:
        latents = bench.latents(block)
        return latents, oracle_estimates(
            gaussian, bench.matched.source, bench.modes(block), latents
        )

    size = max(1, 2**19 // bench.model.grid.size)
    blocks = np.split(np.arange(len(bench)), range(size, len(bench), size))
    latents, outputs = zip(*thread_map(work, blocks), strict=True)
    return np.concatenate(latents), np.concatenate(outputs)
