"""The head of a model of themes: how a scan applies it, and how a pass updates it."""
