"""Filling cells by the methods that need no maps."""

from pyverify.core.estimate import Bound, Estimate
from pyverify.information.bounds import complete_data_bound, well_inferable_bound
from pyverify.information.cells.draft import Draft, Options
from pyverify.information.channels import channels
from pyverify.information.latent_table import LatentTable
from pyverify.information.mixture import exact_mixture
from pyverify.information.pixels import pixel_law
from pyverify.information.result import LatentInference
from pyverify.noise.model import NoiseModel


def add_bounds(model: NoiseModel, table: LatentTable | None, drafts: list[Draft]) -> None:
    """The complete-data bound, and the well-inferable one if there is a latent."""
    for draft in drafts:
        complete = draft.fields["complete_data"] = complete_data_bound(model, draft.matched)
        if complete is not None:
            draft.cap(Bound(value=complete, method="complete-data bound"))
        if table is not None:
            known = draft.fields["well_inferable"] = well_inferable_bound(table, draft.matched)
            draft.cap(Bound(value=known, method="well-inferable bound"))


def settle_mixture(table: LatentTable, drafts: list[Draft], options: Options) -> None:
    """The exact ceiling of a Gaussian mixture, and its channels."""
    filters = [draft.matched for draft in drafts]
    result = exact_mixture(table, filters, effort=options.effort, seed=options.seed)
    for draft, eta, parts in zip(drafts, result.eta, channels(table, filters), strict=True):
        draft.fields |= {"channels": parts, "one_source": parts.oracle}
        if not result.converged:
            draft.lower = eta.by("mixture on a coarse latent grid")
            draft.notes.append("The latent grid reached its size limit before it converged.")
            continue
        draft.settle(eta, "exact mixture", result.information_spectrum)
        known = well_inferable_bound(table, draft.matched)
        draft.fields["latent"] = LatentInference(
            errors=result.latent_errors,
            nodes=result.nodes,
            lost_share=(known - eta.value) / max(known - 1, 1e-12),
        )


def settle_pixels(model: NoiseModel, drafts: list[Draft]) -> bool:
    """The exact ceiling of independent pixels. False if the model does not have them."""
    if (law := pixel_law(model)) is None:
        return False
    for draft in drafts:
        draft.settle(
            Estimate(value=law.eta), "exact i.i.d. pixels", law.eta * draft.matched.precision
        )
    return True
