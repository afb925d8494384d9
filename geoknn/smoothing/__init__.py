"""Smoothing district values to points, grids and other polygons."""
