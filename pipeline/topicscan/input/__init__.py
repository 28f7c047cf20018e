"""From a path or a table name to a corpus."""
