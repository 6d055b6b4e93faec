"""The published priors and their first stage."""
