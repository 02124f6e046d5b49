"""Training a detector, and measuring how good it is."""
