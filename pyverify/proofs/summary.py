"""What the proofs and a certificate say, for a person."""

from collections.abc import Sequence

from pyverify.core.summary import Summary, Table
from pyverify.proofs.certificate import CertificateCheck
from pyverify.proofs.verification import ProofCheck

_MOST_LISTED = 20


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
        notes=["Stein's identity is assumed for continuous noise, and arithmetic is exact."],
    )


def certificate_sentence(check: CertificateCheck) -> str:
    """One line on what the Lean checker made of a certificate."""
    if not check.accepted:
        return f"The certificate in {check.folder} is rejected: {check.rejected[0]}."
    return (
        f"Lean accepted the certificate in {check.folder}. Coefficients at or over the threshold: "
        f"{len(check.responds)}; under it: {len(check.silent)}, of which exactly blind: "
        f"{len(check.blind)}. Exactly unseen combinations: {check.unseen}."
    )


def certificate_summary(check: CertificateCheck) -> Summary:
    """The claims of an accepted certificate, or the reasons why it is rejected."""
    title = f"Certificate {check.folder}"
    if not check.accepted:
        reasons = Table(("Why it is rejected",), [(why,) for why in check.rejected[:_MOST_LISTED]])
        return Summary(title, [reasons, "Do not rely on it. Write it again from the operator."])
    rows = [
        (claim, str(len(indices)), _some(indices))
        for claim, indices in (
            ("response at or over the threshold", check.responds),
            ("response under the threshold", check.silent),
            ("blind", check.blind),
        )
    ]
    rows.append(("unseen combination", str(check.unseen), ""))
    return Summary(
        title,
        [
            Table(("Claim", "Count", "Coefficients"), rows),
            f"Lean accepted every claim about the instrument {check.instrument_sha256}.",
        ],
        notes=check.notes,
    )


def _some(indices: Sequence[int]) -> str:
    shown = ", ".join(map(str, indices[:_MOST_LISTED]))
    return f"{shown}, ..." if len(indices) > _MOST_LISTED else shown
