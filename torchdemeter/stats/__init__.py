"""Statistics that belong to no one model."""
