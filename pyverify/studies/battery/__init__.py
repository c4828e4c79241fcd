"""The null battery: cases with a known answer, run through the production code."""
