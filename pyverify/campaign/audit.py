"""Certifying a campaign's folder. An older certificate in it counts for nothing.

With the same packages on the same type of CPU, a recomputed result must be the same throughout.
Elsewhere rounding differs, and training amplifies that, so only the estimates are compared, within
their errors.
"""

import math
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path

from pyverify.campaign.folder import Folder
from pyverify.campaign.page.report import table_csv
from pyverify.campaign.plan import AnyResult, Plan
from pyverify.campaign.results import (
    CUDA,
    CellRecord,
    attempt,
    check_device,
    code_digest,
    package_versions,
)
from pyverify.core.effort import Effort
from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.output import replacing
from pyverify.core.progress import track
from pyverify.core.record import Record, checksum
from pyverify.core.seeds import stream
from pyverify.core.summary import Summary, Table
from pyverify.information.result import Ceiling
from pyverify.proofs.theorems import Theorem, theorems
from pyverify.studies.battery import Battery, Outcome, audit_ordering, run_battery

_LISTED = 5
_SIGMAS = 4
_ROUNDING = 1e-6
_THEOREMS = {
    "channel": ("prior_not_observation", "zero_column_is_blind", "measured_is_not_accurate"),
    "drift": ("prior_not_observation", "zero_column_is_blind"),
    "certification": ("cramer_rao", "advantage_le_ceiling"),
}


class Audit(Record):
    """The outcome of an audit.

    Attributes:
        code: The digest of the code that ran the audit.
        seed: It picked the cells that were computed again.
        cells: A SHA-256 of each result that was audited.
        theorems: What the results rest on. `pyverify prove` checks them, and the audit does not.
    """

    kind: Literal["certificate"] = "certificate"
    campaign: str
    passed: bool
    checks: list[Outcome]
    code: str
    seed: int
    cells: dict[str, str]
    theorems: list[Theorem]

    def require(self) -> None:
        """Raise `CheckFailedError` unless every check passed."""
        if not self.passed:
            failed = next(check for check in self.checks if not check.passed)
            raise CheckFailedError(f"{self.campaign} is not certified: {failed.detail}")


def audit_campaign(
    out: str | PathLike[str],
    *,
    recompute: int = 1,
    seed: int | None = None,
    device: str | None = None,
) -> Audit:
    """Check a folder, and leave `certificate.json` in it unless it is read-only.

    The slow checks are not run once a quick one has failed.

    Args:
        out: A campaign's folder.
        recompute: How many cells to compute again.
        seed: Picks them. The default is unpredictable, and the certificate records it.
        device: Where torch runs. The default is CUDA if there is one.
    """
    if recompute < 1:
        raise InputError(f"an audit recomputes at least 1 cell, not {recompute}", recompute)
    folder, seed = Folder(Path(out)), secrets.randbits(31) if seed is None else seed
    check_device(device)
    plan = folder.plan()
    results, faults = folder.results(plan)
    records = [stored.result for stored in results.values()]
    foreign = [f"{n} came from other code" for n, s in results.items() if s.code != code_digest()]
    checks = [
        _check("cells", list(faults.values()), f"all {len(plan.cells)} are there, unedited"),
        _check("code", foreign, f"the results came from this code, {code_digest()[:12]}"),
        _table(folder, plan, results),
        audit_ordering(_ceilings_in(records)),
        *_verdicts(results),
    ]
    slow = {
        "recomputation": lambda: _recomputation(plan, results, recompute, seed, device),
        "battery": _battery,
    }
    for name, check in slow.items():
        sound = all(earlier.passed for earlier in checks)
        checks.append(check() if sound else _check(name, ["not run"], ""))
    certificate = Audit(
        campaign=plan.name,
        passed=all(check.passed for check in checks),
        checks=checks,
        code=code_digest(),
        seed=seed,
        cells={name: checksum(s.model_dump(mode="json")) for name, s in results.items()},
        theorems=_theorems(records),
    )
    if os.access(folder.path, os.W_OK):
        with replacing(folder.certificate) as scratch:
            scratch.write_text(certificate.model_dump_json(indent=1), encoding="utf-8")
    return certificate


def _check(name: str, faults: list[str], success: str) -> Outcome:
    more = [f"and {len(faults) - _LISTED} more"] if len(faults) > _LISTED else []
    return Outcome(
        name=name, passed=not faults, detail="; ".join(faults[:_LISTED] + more) or success
    )


def _table(folder: Folder, plan: Plan, results: dict[str, CellRecord]) -> Outcome:
    same = folder.table.is_file() and folder.table.read_bytes() == table_csv(plan, results)
    fault = f"{folder.table.name} does not match the results; `campaign report` writes it again"
    return _check("table", [] if same else [fault], f"{folder.table.name} matches the results")


def _verdicts(results: dict[str, CellRecord]) -> list[Outcome]:
    """N6 for estimators, where there are any."""
    judged = {n: s.result.verdict for n, s in results.items() if s.result.kind == "certification"}
    faults = [f"{name} is past its ceiling" for name in judged if judged[name] == "impossible"]
    return [_check("verdicts", faults, "no estimator is past its ceiling")] if judged else []


def _recomputation(
    plan: Plan, results: dict[str, CellRecord], count: int, seed: int, device: str | None
) -> Outcome:
    measured = [entry for entry in plan.cells if results[entry.name].measured]
    picks = [measured[i] for i in stream(seed, "audit").permutation(len(measured))[:count]]
    faults, agreed = [] if picks else ["no cell was measured"], []
    for entry in track(picks, "Recomputing", len(picks)):
        stored, again = results[entry.name], attempt(entry, plan.working_folder, device)
        if again.text is None:
            faults.append(f"{entry.name} cannot be recomputed: {again.failure}")
        elif difference := _first_difference(
            stored, fresh := CellRecord.model_validate_json(again.text)
        ):
            faults.append(f"{entry.name}: {difference}")
        elif _same_arithmetic(stored, fresh):
            agreed.append(f"{entry.name} came out the same")
        else:
            agreed.append(f"{entry.name} agrees within {_SIGMAS} errors on another machine")
    return _check("recomputation", faults, "; ".join(agreed))


def _battery() -> Outcome:
    """A battery that passed is kept in the user's own cache, for this code and these packages."""
    packages = package_versions(("numpy", "scipy", "numba", "torch"))
    key = checksum({"code": code_digest(without=("campaign", "cli"))} | packages)
    path = user_cache_path("pyverify") / "battery" / f"{key}.json"
    try:
        battery = Battery.model_validate_json(path.read_bytes())
    except OSError, ValueError:
        battery = run_battery(effort=Effort.QUICK, seed=0)
        if battery.passed:
            with suppress(OSError, InputError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as scratch:
                    scratch.write_text(battery.model_dump_json(), encoding="utf-8")
    faults = [f"{check.name}: {check.detail}" for check in battery.checks if not check.passed]
    return _check("battery", faults, f"its {len(battery.checks)} checks passed with this code")


def _same_arithmetic(stored: CellRecord, fresh: CellRecord) -> bool:
    """Whether the two should agree to the last digits."""
    return stored.versions == fresh.versions and stored.processor == fresh.processor != CUDA


def _first_difference(stored: CellRecord, fresh: CellRecord) -> str | None:
    """Where they differ by more than they may, in words."""
    old, new = (x.result.model_dump(mode="json") for x in (stored, fresh))
    return next(_differences(old, new, "result", strict=_same_arithmetic(stored, fresh)), None)


def _differences(old: Any, new: Any, where: str, *, strict: bool) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        if not strict and {"value", "error"} <= old.keys() & new.keys():
            # An error that was overstated afterwards must not buy a wider margin.
            margin = _SIGMAS * math.sqrt(2) * (new["error"] or old["error"])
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


def _ceilings_in(results: Iterable[AnyResult]) -> list[Ceiling]:
    """The results that are ceilings, and the ceilings that the others hold."""
    parts = (part for result in results for part in (result, *dict(result).values()))
    return [part for part in parts if isinstance(part, Ceiling)]


def _theorems(results: list[AnyResult]) -> list[Theorem]:
    """The theorems behind the methods that were used."""
    names = [name for x in _ceilings_in(results) for cell in x.cells for name in cell.theorems]
    names += [name for result in results for name in _THEOREMS.get(result.kind, ())]
    proved = {theorem.name: theorem for theorem in theorems()}
    return [proved[name] for name in dict.fromkeys(names)]


def summarise(certificate: Audit) -> Summary:
    """Each check, the theorems, and the verdict."""
    rows = [(c.name, "passed" if c.passed else "FAILED", c.detail) for c in certificate.checks]
    parts: list[Table | str] = [Table(("check", "", "detail"), rows)]
    if not certificate.passed:
        mendable = any(not c.passed for c in certificate.checks if c.name in ("cells", "code"))
        advice = " `campaign run` redoes missing, edited and outdated cells." if mendable else ""
        parts.append(f"Not certified.{advice}")
    elif certificate.theorems:
        theorems = [(theorem.name, theorem.title or "") for theorem in certificate.theorems]
        parts.append(Table(("rests on the theorem", ""), theorems))
        parts.append("Certified. `pyverify prove` checks those theorems.")
    else:
        parts.append("Certified.")
    return Summary(f"Audit of {certificate.campaign} (seed {certificate.seed})", parts)
