"""The report: its notes on a corpus, its page and its exports."""
