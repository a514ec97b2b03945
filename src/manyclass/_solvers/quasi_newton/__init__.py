"""Preconditioned quasi-Newton descent."""
