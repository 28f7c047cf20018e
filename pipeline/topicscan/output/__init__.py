"""From a job's results to folders, whole or not at all."""
