"""Exact nearest neighbours on the sphere."""
