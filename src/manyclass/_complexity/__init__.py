"""Complexities measured by random draws: of a ball's scores, of a finite class, and of a loss."""
