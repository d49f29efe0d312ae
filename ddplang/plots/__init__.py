"""Charts of a fit, as plain data that Matplotlib and the terminal both draw."""
