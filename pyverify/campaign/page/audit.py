"""An audit's certificate in words."""

from typing import TYPE_CHECKING

from pyverify.core.summary import Summary, Table

if TYPE_CHECKING:
    from pyverify.campaign.audit import Certificate


def summarise(certificate: "Certificate") -> Summary:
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
