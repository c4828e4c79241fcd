"""Typed estimates: which coefficients an instrument measured, frame by frame."""

from pyverify.observability.calibration import Drift
from pyverify.observability.instrument import Provenance, TypedEstimate
from pyverify.observability.loop.watcher import Watcher
from pyverify.observability.observer import Observer
from pyverify.observability.reconstruction import Reconstructor
from pyverify.observability.unseen import Unseen

__all__ = ["Drift", "Observer", "Provenance", "Reconstructor", "TypedEstimate", "Unseen", "Watcher"]
