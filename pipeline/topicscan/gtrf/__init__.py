"""Topic models over each document's graph of words."""
