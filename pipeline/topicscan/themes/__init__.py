"""Themes: group a sample over a graph of neighbours, and distil the groups into a head."""
