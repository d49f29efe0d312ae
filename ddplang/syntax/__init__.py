"""Text in, a tree with source spans out."""
