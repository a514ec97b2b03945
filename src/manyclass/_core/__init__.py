"""Errors, type aliases and small records that every layer shares."""
