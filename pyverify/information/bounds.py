"""Upper bounds on η, from telling the estimator something that it cannot know."""

import numpy as np

from pyverify.information.latent_table import LatentTable
from pyverify.information.matched_filter import MatchedFilter
from pyverify.noise.model import NoiseModel


def well_inferable_bound(table: LatentTable, matched: MatchedFilter) -> float:
    """σ²_MF E_z[Σ |τ̃|²/S_z]: the ceiling if each map's latent, and its events, were known."""
    return matched.gain(table.mean_precision)


def complete_data_bound(model: NoiseModel, matched: MatchedFilter) -> float | None:
    """σ²_MF Σ |τ̃|²/S_background: the ceiling if all but the fixed background could be removed.

    None where a kept mode has no background, which makes the bound infinite.
    """
    if not model.background[model.kept].all():
        return None
    return matched.gain(1 / np.where(model.kept, model.background, 1))
