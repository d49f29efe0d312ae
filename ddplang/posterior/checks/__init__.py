"""Checks of a fit against its own data."""
