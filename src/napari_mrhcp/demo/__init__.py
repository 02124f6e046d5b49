"""Something to try the plugin on: a synthetic project, and real samples."""
