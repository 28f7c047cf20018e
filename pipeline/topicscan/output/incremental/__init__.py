"""--incremental: which shards to read again, and how their rows replace the earlier ones."""
