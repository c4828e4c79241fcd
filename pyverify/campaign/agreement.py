"""Whether a recomputed result is the stored one.

With the same packages on the same type of CPU, it must be the same throughout. Elsewhere rounding
differs, and training amplifies that, so only the estimates are compared, within their errors.
"""

import math
from collections.abc import Iterator
from typing import Any

from pyverify.campaign.results import CUDA, Stored

SIGMAS = 4
_ROUNDING = 1e-6


def same_arithmetic(stored: Stored, fresh: Stored) -> bool:
    """Whether the two should agree to the last digits."""
    return stored.versions == fresh.versions and stored.processor == fresh.processor != CUDA


def first_difference(stored: Stored, fresh: Stored) -> str | None:
    """Where they differ by more than they may, in words."""
    old, new = (x.result.model_dump(mode="json") for x in (stored, fresh))
    return next(_differences(old, new, "result", strict=same_arithmetic(stored, fresh)), None)


def _differences(old: Any, new: Any, where: str, *, strict: bool) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        if not strict and {"value", "error"} <= old.keys() & new.keys():
            # An error that was overstated afterwards must not buy a wider margin.
            margin = SIGMAS * math.sqrt(2) * (new["error"] or old["error"])
            if not math.isclose(old["value"], new["value"], rel_tol=_ROUNDING, abs_tol=margin):
                yield f"{where} is stored as {old['value']}, and recomputes to {new['value']}"
            return
        for key in dict.fromkeys([*old, *new]):
            yield from _differences(old.get(key), new.get(key), f"{where}.{key}", strict=strict)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{where}[{index}]", strict=strict)
    elif isinstance(old, float) and isinstance(new, float):
        if strict and not math.isclose(old, new, rel_tol=_ROUNDING, abs_tol=1e-12):
            yield f"{where} is stored as {old}, and recomputes to {new}"
    elif old != new and (strict or where.endswith((".cells", ".measured"))):
        yield f"{where} is stored as {str(old)[:60]}, and recomputes to {str(new)[:60]}"
