"""Certifying a fitted model, wherever its rows are."""
