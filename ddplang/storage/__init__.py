"""Fits as netCDF files. docs/stored-fits.md describes the format."""
