"""Giving images their instances: detectors, segmentations and proposals."""
