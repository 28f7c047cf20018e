"""From a job's results to folders, sheets and tables, whole or not at all."""
