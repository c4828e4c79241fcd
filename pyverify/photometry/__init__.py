"""Fluxes of sources in a real map: stacked, one by one, and at every pixel."""
