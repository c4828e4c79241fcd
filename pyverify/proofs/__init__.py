"""The bridge to Lean: checking the theorems, and certificates for an instrument."""
