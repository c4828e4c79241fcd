"""Campaigns: many cells, run in parallel and resumably into a folder that others can audit."""
