"""Figures, drawn with matplotlib from finished records."""
