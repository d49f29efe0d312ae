"""Binds a program to a table: checked columns, levels, knots, units and summaries."""
