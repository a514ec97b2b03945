"""From a data file to a saved model."""
