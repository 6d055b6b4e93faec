"""Labelled results and their exports. Nothing here imports torch."""
