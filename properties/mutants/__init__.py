"""Faults planted in a copy of the numerical code, each of which the properties must catch."""
