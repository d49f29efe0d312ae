"""The kinds of masses. Moves and readers of draws know them only through `interface.Masses`."""
