"""Turn a table's columns into a model's features, and keep the two in step as rows arrive."""
