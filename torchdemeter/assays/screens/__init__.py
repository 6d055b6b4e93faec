"""Fold changes of a library in cell lines, as `fit` reads them."""
