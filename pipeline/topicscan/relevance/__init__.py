"""Relevance models: keywords, classification, wrong labels and query expansion."""
