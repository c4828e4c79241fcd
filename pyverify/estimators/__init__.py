"""Estimators of a source's amplitude, and their certification."""
