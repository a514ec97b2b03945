"""Choosing the regularisation."""
