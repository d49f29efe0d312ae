"""The steps of a sweep. Each takes a `Move`."""
