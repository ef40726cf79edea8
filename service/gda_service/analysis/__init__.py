"""What can be asked of a model beyond its scores."""
