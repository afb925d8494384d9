"""Valuing homes from comparable sales."""
