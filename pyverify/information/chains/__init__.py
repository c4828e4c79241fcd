"""Bounds on η from posterior chains, for unresolved sources on a Gaussian background."""
