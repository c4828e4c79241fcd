"""A noise model fitted to a user's maps, and the upper bounds on η that maps can support."""
