"""Stems that follow the context."""
