"""From a saved model to a table of predictions."""
