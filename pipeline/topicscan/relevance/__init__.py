"""Relevance models: keywords, classification and likely wrong labels."""
