"""The `Predictor`, which is the one way to score rows."""
