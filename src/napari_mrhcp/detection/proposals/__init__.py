"""Outlines without a detector: by a threshold, or by SAM."""
