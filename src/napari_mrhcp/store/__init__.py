"""The curation store: one SQLite file, its history and its queries."""
