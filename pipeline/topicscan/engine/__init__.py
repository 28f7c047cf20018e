"""Spark: the session, running a job over a corpus, sampling, totals and progress."""
