"""Numbers to probabilities."""
