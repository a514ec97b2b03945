"""Input that is too large for memory, as the shards that a solver takes."""
