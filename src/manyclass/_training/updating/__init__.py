"""Teaching a fitted head new rows and classes, without the rows that it was fitted to."""
