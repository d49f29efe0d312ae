"""Runs chains until they have converged, and puts saved ones back."""
