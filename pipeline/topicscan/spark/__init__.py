"""The one seam to Spark: the session, jobs over a corpus, samples, tasks and storage."""
