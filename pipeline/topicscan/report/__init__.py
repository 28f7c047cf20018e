"""From a model, and what a survey found, to the report's files. Nothing here needs Spark."""
