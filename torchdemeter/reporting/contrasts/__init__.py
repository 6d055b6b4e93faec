"""The report of a contrast."""
