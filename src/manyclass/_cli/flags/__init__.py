"""Flags that several commands share, or that together make one argument."""
