"""What a report learns from a corpus: example documents, and sums of mixtures by group."""
