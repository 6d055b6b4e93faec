"""The default priors, which are learned from the data."""
