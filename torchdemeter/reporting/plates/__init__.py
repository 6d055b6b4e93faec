"""The report of an arrayed screen."""
