"""Reagents: sequences, seeds, targets and controls."""
