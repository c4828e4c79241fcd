"""Certifying a campaign's folder. An older certificate in it counts for nothing."""

import os
import secrets
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from pyverify.campaign.agreement import SIGMAS, first_difference, same_arithmetic
from pyverify.campaign.folder import Folder, checksum
from pyverify.campaign.grounds import ceilings_in, grounds
from pyverify.campaign.page.summary import table_csv
from pyverify.campaign.plan import Plan
from pyverify.campaign.results import Stored, attempt, check_device, code_digest, package_versions
from pyverify.core.effort import Effort
from pyverify.core.errors import CheckFailedError, InputError
from pyverify.core.output import replacing
from pyverify.core.progress import track
from pyverify.core.record import Record
from pyverify.core.seeds import stream
from pyverify.proofs.theorems import Theorem
from pyverify.studies.battery.check import Check
from pyverify.studies.battery.ordering import audit_ordering
from pyverify.studies.battery.run import Battery, run_battery

_LISTED = 5


class Certificate(Record):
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
    checks: list[Check]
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
) -> Certificate:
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
        audit_ordering(ceilings_in(records)),
        *_verdicts(results),
    ]
    slow = {
        "recomputation": lambda: _recomputation(plan, results, recompute, seed, device),
        "battery": _battery,
    }
    for name, check in slow.items():
        sound = all(earlier.passed for earlier in checks)
        checks.append(check() if sound else _check(name, ["not run"], ""))
    certificate = Certificate(
        campaign=plan.name,
        passed=all(check.passed for check in checks),
        checks=checks,
        code=code_digest(),
        seed=seed,
        cells={name: checksum(s.model_dump(mode="json")) for name, s in results.items()},
        theorems=grounds(records),
    )
    if os.access(folder.path, os.W_OK):
        with replacing(folder.certificate) as scratch:
            scratch.write_text(certificate.model_dump_json(indent=1), encoding="utf-8")
    return certificate


def _check(name: str, faults: list[str], success: str) -> Check:
    more = [f"and {len(faults) - _LISTED} more"] if len(faults) > _LISTED else []
    return Check(name=name, passed=not faults, detail="; ".join(faults[:_LISTED] + more) or success)


def _table(folder: Folder, plan: Plan, results: dict[str, Stored]) -> Check:
    same = folder.table.is_file() and folder.table.read_bytes() == table_csv(plan, results)
    fault = f"{folder.table.name} does not match the results; `campaign report` writes it again"
    return _check("table", [] if same else [fault], f"{folder.table.name} matches the results")


def _verdicts(results: dict[str, Stored]) -> list[Check]:
    """N6 for estimators, where there are any."""
    judged = {n: s.result.verdict for n, s in results.items() if s.result.kind == "certification"}
    faults = [f"{name} is past its ceiling" for name in judged if judged[name] == "impossible"]
    return [_check("verdicts", faults, "no estimator is past its ceiling")] if judged else []


def _recomputation(
    plan: Plan, results: dict[str, Stored], count: int, seed: int, device: str | None
) -> Check:
    measured = [entry for entry in plan.cells if results[entry.name].measured]
    picks = [measured[i] for i in stream(seed, "audit").permutation(len(measured))[:count]]
    faults, agreed = [] if picks else ["no cell was measured"], []
    for entry in track(picks, "Recomputing", len(picks)):
        stored, again = results[entry.name], attempt(entry, plan.working_folder, device)
        if again.text is None:
            faults.append(f"{entry.name} cannot be recomputed: {again.failure}")
        elif difference := first_difference(
            stored, fresh := Stored.model_validate_json(again.text)
        ):
            faults.append(f"{entry.name}: {difference}")
        elif same_arithmetic(stored, fresh):
            agreed.append(f"{entry.name} came out the same")
        else:
            agreed.append(f"{entry.name} agrees within {SIGMAS} errors on another machine")
    return _check("recomputation", faults, "; ".join(agreed))


def _battery() -> Check:
    """A battery that passed is kept in the user's own cache, for this code and these packages."""
    packages = package_versions(("numpy", "scipy", "numba", "torch"))
    key = checksum({"code": code_digest(without=("campaign", "cli", "report"))} | packages)
    path = user_cache_path("pyverify") / "battery" / f"{key}.json"
    try:
        battery = Battery.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        battery = run_battery(effort=Effort.QUICK, seed=0)
        if battery.passed:
            with suppress(OSError, InputError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as scratch:
                    scratch.write_text(battery.model_dump_json(), encoding="utf-8")
    faults = [f"{check.name}: {check.detail}" for check in battery.checks if not check.passed]
    return _check("battery", faults, f"its {len(battery.checks)} checks passed with this code")
