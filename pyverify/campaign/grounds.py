"""The theorems that a campaign's results rest on."""

from collections.abc import Iterable, Iterator

from pyverify.campaign.kinds import AnyResult
from pyverify.information.result import Ceiling
from pyverify.proofs.theorems import Theorem, theorems

_BY_KIND = {
    "channel": ("prior_not_observation", "zero_column_is_blind", "measured_is_not_accurate"),
    "drift": ("prior_not_observation", "zero_column_is_blind"),
    "certification": ("cramer_rao", "advantage_le_ceiling"),
}
_ANY_CEILING = ("cramer_rao", "one_le_ceiling", "ceiling_eq_one_iff", "information_ordering")
_BY_FIELD = {
    "rungs": "rung_le_information",
    "well_inferable": "well_inferable_bound",
    "complete_data": "complete_data_bound",
    "chains": "two_chain_bound",
    "channels": "envelope_le_variance",
}


def ceilings_in(results: Iterable[AnyResult]) -> list[Ceiling]:
    """The results that are ceilings, and the ceilings that the others hold."""
    parts = (part for result in results for part in (result, *dict(result).values()))
    return [part for part in parts if isinstance(part, Ceiling)]


def grounds(results: list[AnyResult]) -> list[Theorem]:
    """Those behind the methods that were used."""
    proved = {theorem.name: theorem for theorem in theorems()}
    return [proved[name] for name in dict.fromkeys(_names(results))]


def _names(results: list[AnyResult]) -> Iterator[str]:
    for ceiling in ceilings_in(results):
        yield from _ANY_CEILING
        for cell in ceiling.cells:
            yield from (name for field, name in _BY_FIELD.items() if getattr(cell, field))
    for result in results:
        yield from _BY_KIND.get(result.kind, ())
