"""Chooses an update for each variable, and spells out the routines that the updates need."""
