"""A chain: its state, its masses, its moves and their schedule."""
