"""The statistical models."""
