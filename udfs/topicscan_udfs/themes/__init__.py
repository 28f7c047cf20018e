"""Themes: group a sample over its neighbour graph, and distil the groups into a table."""
