"""Measurements and their stores."""
