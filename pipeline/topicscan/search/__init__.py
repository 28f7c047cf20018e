"""Search by BM25 and by topics, and expand queries by relevance feedback."""
