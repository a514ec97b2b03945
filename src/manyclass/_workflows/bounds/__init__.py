"""The table of risk bounds for a fitted model."""
