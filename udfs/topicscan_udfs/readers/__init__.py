"""Read files into rows: text, CSV, JSON, CoNLL-U, graphs and vectors."""
