"""The posed problem. This is the only layer that computes a duality gap."""
