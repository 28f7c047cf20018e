"""Latent Dirichlet allocation, learnt from a sample by collapsed Gibbs sampling."""
