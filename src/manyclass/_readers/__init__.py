"""Files and in-memory data, as batches of rows."""
