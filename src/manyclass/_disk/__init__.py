"""Fits whose rows do not fit in memory, and fits that outlast their process."""
