"""Typed estimates."""
