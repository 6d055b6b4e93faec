"""Evaluation of results, and the baselines that they are compared with."""
