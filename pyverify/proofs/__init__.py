"""The bridge to Lean."""
