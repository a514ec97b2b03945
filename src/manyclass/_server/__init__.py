"""A model behind HTTP, by the V1 protocol of KServe."""
