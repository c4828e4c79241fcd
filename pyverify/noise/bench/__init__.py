"""Noise maps and a source to add to them, from a model or from a user's files."""
