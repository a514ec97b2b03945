"""Models in the formats of other tools, in both directions."""
