"""Accelerated dual block ascent."""
