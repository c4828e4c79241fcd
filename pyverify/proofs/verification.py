"""Checking the theorems: build them, audit them, then replay them in Lean's kernel alone."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from pyverify.core.errors import CheckFailedError
from pyverify.core.record import Record, Value
from pyverify.core.summary import Summary, Table
from pyverify.proofs.theorems import Theorem, theorems
from pyverify.proofs.toolchain import Toolchain, find_toolchain, stage, workspace


class BrokenCopy(Value):
    """A false variant of a theorem, which Lean rejects and the library refutes.

    Attributes:
        name: Its file in `Broken/`.
        fault: What is wrong with it.
        message: What Lean's error says.
        refutation: The theorem that proves its negation.
    """

    name: str
    fault: str
    message: str
    refutation: str


class Failure(Value):
    """The step that did not pass.

    Attributes:
        step: `build`, `audit`, `listing` or `leanchecker`.
        output: What it said.
    """

    step: str
    output: str


class ProofCheck(Record):
    """The outcome of `pyverify prove`. After a failure, no theorem is listed as proved.

    Attributes:
        lean_version: The Lean that did the checking.
        passed: Whether every step passed.
        failure: The first step that did not.
        theorems: What is proved.
        broken_copies: What is rejected and refuted.
    """

    lean_version: str
    passed: bool
    failure: Failure | None = None
    theorems: tuple[Theorem, ...] = ()
    broken_copies: tuple[BrokenCopy, ...] = ()

    def require(self) -> None:
        """Raise CheckFailedError unless every step passed."""
        if self.failure:
            raise CheckFailedError(f"{self.failure.step} did not pass:\n{self.failure.output}")


def prove() -> ProofCheck:
    """Check the theorems that come with this package, installing Lean first if need be."""
    toolchain = find_toolchain()
    with workspace(toolchain) as folder:
        return check_project(toolchain, folder)


def check_project(toolchain: Toolchain, folder: Path) -> ProofCheck:
    """Check the Lake project in a writable folder. Only the build's results are ever reused."""

    def lake(step: str, label: str, *arguments: str) -> Failure | None:
        with stage(label):
            answer = toolchain.lake(folder, *arguments)
        output = (answer.stdout + answer.stderr).strip()
        return Failure(step=step, output=output) if answer.returncode else None

    failure = (
        lake("build", "Building the proofs", "build", "-q", "PyVerify", "checker", "Audit.Broken")
        or lake("audit", "Auditing them, and the broken copies", "env", "lean", "Audit.lean")
        or _compare_listing(folder)
        or lake("leanchecker", "Replaying them", "env", "leanchecker", "PyVerify", "Main")
    )
    if failure:
        return ProofCheck(lean_version=toolchain.version, passed=False, failure=failure)
    return ProofCheck(
        lean_version=toolchain.version,
        passed=True,
        theorems=theorems(folder),
        broken_copies=_findings(folder)["broken"],
    )


def proof_summary(check: ProofCheck) -> Summary:
    """Each theorem in plain English, with the main ones last, where they stay on the screen."""
    title = f"The theorems, checked by Lean {check.lean_version}"
    if check.failure:
        return Summary(title, [f"Nothing counts as proved: {check.failure.step} did not pass."])
    others = [(item.name, item.statement) for item in check.theorems if not item.headline]
    main = [
        (item.name, f"{item.title}. {item.statement}") for item in check.theorems if item.headline
    ]
    broken = [(copy.name, copy.fault) for copy in check.broken_copies]
    return Summary(
        title,
        [
            Table(("Step, model or refutation", "What it says"), others),
            Table(("Broken copy", "What is wrong"), broken),
            Table(("Main theorem", "What it says"), main),
            f"All {len(check.theorems)} theorems hold on Lean's standard axioms alone, and "
            f"leanchecker agrees. All {len(broken)} broken copies are rejected and refuted.",
        ],
        notes=[
            "Each theorem holds under the hypotheses in its Lean statement, in exact arithmetic. "
            "That a noise model describes your data, and that the code computes these quantities, "
            "is tested and not proved."
        ],
    )


def _findings(folder: Path) -> Any:
    return json.loads((folder / ".lake" / "audit.json").read_text(encoding="utf-8"))


def _compare_listing(folder: Path) -> Failure | None:
    """Fail unless the theorems read from the sources are those that the audit saw."""
    # A file writes a name without its namespaces, so the last parts are compared.
    listed = Counter(theorem.name.rpartition(".")[2] for theorem in theorems(folder))
    audited = Counter(name.rpartition(".")[2] for name in _findings(folder)["theorems"])
    if unmatched := ", ".join(sorted((listed - audited) + (audited - listed))):
        return Failure(step="listing", output=f"Lean and the list differ on: {unmatched}")
    return None
