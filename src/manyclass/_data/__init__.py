"""Training rows: their storage, their products with weights, and passes over them."""
