"""Predictions in, label sets out: MR-HCP, and the methods that it is compared with."""
