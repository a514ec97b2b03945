"""The objects that users fit and predict with."""
