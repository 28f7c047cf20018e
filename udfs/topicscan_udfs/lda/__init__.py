"""The collapsed Gibbs sampler. Executors run it to try several numbers of topics at once."""
