"""Hypothesis profiles."""
