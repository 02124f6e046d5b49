"""Joining the work of two copies of a project."""
