"""What a campaign's cells compute: ceilings, false advantages, networks and the essay's trials."""
