"""What a noise model knows about its own ceiling: exact values, and bounds."""
