"""What your data can support, with the reasoning checked by machine.

The public names load on first use, so that the command starts without numba or torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Ceiling": "information.result",
    "DenseMixture": "noise.dense",
    "NoiseModel": "noise.model",
    "audit_campaign": "campaign.audit",
    "ceiling": "api.ceiling",
    "Certification": "estimators.certification.result",
    "certify": "api.certify",
    "load_estimator": "estimators.catalogue",
    "register": "api.register",
    "train": "api.train",
    "check_certificate": "proofs.certificate",
    "load_ceilings": "api.ceiling",
    "run_battery": "battery.run",
    "Provenance": "observability",
    "observe": "api.observe",
    "model": "api.models",
    "models": "api.models",
    "prove": "proofs.verification",
    "run_campaign": "campaign.run",
    "simulate": "api.simulate",
    "Estimate": "core.estimate",
    "InputError": "core.errors",
    "Observer": "observability",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pyverify' has no attribute {name!r}")
    return getattr(import_module(f"pyverify.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
