"""What the draws say: functionals, predictions, tests and tables."""
