"""The classical tests and coefficients of a discriminant analysis, from statistics alone."""
