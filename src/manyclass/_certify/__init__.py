"""Bounds for a model that has seen the rows: they refit it, or look inside it."""
