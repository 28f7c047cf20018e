"""From texts to graphs, by any of the parsers."""
