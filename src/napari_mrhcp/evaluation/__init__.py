"""The evidence: counts, comparisons of methods, trust in each class, and the report."""
