"""What your data can support, with the reasoning checked by machine.

The public names load on first use, so that the command starts without numba or torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "BandModel": "noise.bands.model",
    "Ceiling": "information.result",
    "Certification": "estimators.certification.result",
    "DenseMixture": "noise.dense",
    "Estimate": "core.estimate",
    "FilteredMaps": "photometry.result",
    "Fit": "information.fit",
    "InputError": "core.errors",
    "Measurement": "photometry.result",
    "NoiseModel": "noise.model",
    "Observer": "observability",
    "Profile": "core.radial",
    "Provenance": "observability",
    "Stack": "photometry.result",
    "Watcher": "observability",
    "audit_campaign": "campaign.audit",
    "ceiling": "api.ceiling",
    "certify": "api.certify",
    "check_certificate": "proofs.certificate",
    "filter": "api.photometry",
    "fit": "api.fit",
    "load_ceilings": "api.ceiling",
    "load_estimator": "estimators.base",
    "measure": "api.photometry",
    "model": "api.models",
    "models": "api.models",
    "observe": "api.observe",
    "prove": "proofs.verification",
    "register": "api.certify",
    "run_battery": "studies.battery",
    "run_campaign": "campaign.run",
    "simulate": "api.simulate",
    "stack": "api.photometry",
    "train": "api.train",
    "watch": "api.watch",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pyverify' has no attribute {name!r}")
    return getattr(import_module(f"pyverify.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
