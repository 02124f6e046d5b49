"""Counts, comparisons, figures and the report."""
