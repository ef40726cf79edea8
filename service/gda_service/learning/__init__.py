"""From a `Dataset` to a `Predictor`: fit, update, merge and compare."""
