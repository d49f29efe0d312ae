"""One graph of scalar expressions, and what can be done with it without knowing any model."""
