"""Masks and pixels to numbers."""
