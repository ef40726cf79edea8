"""Fit, store and serve Gaussian Discriminant Analysis classifiers."""

__version__ = "0.1.0"
