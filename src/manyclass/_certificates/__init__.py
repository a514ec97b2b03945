"""Statements about the error on new rows. Only this layer issues them."""
