"""Arrayed screens: from the wells of a plate reader to a matrix of reagents by samples."""
