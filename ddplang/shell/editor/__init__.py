"""Help with writing models: the formatter's command, and the language server."""
