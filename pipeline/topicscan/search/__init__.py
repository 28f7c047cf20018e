"""BM25 over a corpus of any size, and the files of queries."""
