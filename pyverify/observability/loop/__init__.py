"""A running loop, watched frame by frame: its delay, its sensors and each actuator's gain."""
