"""From a user's maps to whitened samples on which Gaussian noise shows no advantage."""
