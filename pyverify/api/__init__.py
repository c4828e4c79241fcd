"""The public functions: they turn names and paths into values, and choose the methods."""
