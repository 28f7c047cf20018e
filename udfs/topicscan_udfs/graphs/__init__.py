"""Documents as graphs of words."""
