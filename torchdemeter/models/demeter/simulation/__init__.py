"""Screens with a known truth. Nothing here imports torch."""
