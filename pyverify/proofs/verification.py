"""Checking the theorems: build them, audit them, then replay them in Lean's kernel alone."""

import json
from collections import Counter
from pathlib import Path

from pyverify.core.errors import CheckFailedError
from pyverify.core.record import Record, Value
from pyverify.proofs.theorems import Theorem, theorems
from pyverify.proofs.toolchain import Toolchain, find_toolchain, stage
from pyverify.proofs.workspace import workspace

_STEPS = {
    "build": ("Building the proofs", ["build", "--quiet", "PyVerify", "checker", "Audit.Broken"]),
    "audit": ("Auditing them, and the broken copies", ["env", "lean", "Audit.lean"]),
    "leanchecker": ("Replaying them in the kernel", ["env", "leanchecker", "PyVerify", "Main"]),
}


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
        step: `build`, `audit`, `leanchecker` or `listing`.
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

    def failed(step: str, output: str) -> ProofCheck:
        failure = Failure(step=step, output=output.strip())
        return ProofCheck(lean_version=toolchain.version, passed=False, failure=failure)

    findings = folder / ".lake" / "audit.json"
    findings.unlink(missing_ok=True)
    for step, (label, arguments) in _STEPS.items():
        with stage(label):
            answer = toolchain.lake(folder, *arguments)
        if answer.returncode:
            return failed(step, answer.stdout + answer.stderr)
    audit = json.loads(findings.read_text(encoding="utf-8"))
    listed = theorems(folder)
    # A file writes a name without its namespaces, so the last parts are compared.
    in_sources = Counter(theorem.name.rpartition(".")[2] for theorem in listed)
    in_lean = Counter(name.rpartition(".")[2] for name in audit["theorems"])
    if unmatched := sorted((in_sources - in_lean) + (in_lean - in_sources)):
        return failed("listing", f"Lean and the list differ on: {', '.join(unmatched)}")
    return ProofCheck(
        lean_version=toolchain.version, passed=True, theorems=listed, broken_copies=audit["broken"]
    )
