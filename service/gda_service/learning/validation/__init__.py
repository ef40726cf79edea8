"""Cross-validation, from statistics and in closed form."""
