"""The Fisher information for a source's amplitude: exact values and bounds."""
