"""What can be proved about an expression: its value, range, direction and growth."""
