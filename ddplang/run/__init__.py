"""Assembles chains from a plan and a design, runs them, and returns arrays."""
