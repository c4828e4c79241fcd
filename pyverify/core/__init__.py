"""What every layer shares: grids, templates, estimates, errors, seeds and progress."""
