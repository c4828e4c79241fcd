"""Noise models with several bands."""
