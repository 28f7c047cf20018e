"""The executors' half of the engine: run a job over Arrow batches."""
