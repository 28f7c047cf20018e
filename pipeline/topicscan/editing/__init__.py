"""Merge, drop and name a model's topics, with no corpus and no JVM."""
