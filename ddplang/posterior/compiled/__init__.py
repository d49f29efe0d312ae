"""Compiled code that reads stored draws."""
