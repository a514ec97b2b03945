"""Whole jobs, which Python callers and the command line share."""
