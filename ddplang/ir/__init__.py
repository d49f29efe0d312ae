"""The typed model, with names resolved and defs expanded, and the lowering that builds it."""
