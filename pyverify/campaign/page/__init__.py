"""A campaign's report: a section for each kind of cell."""
