"""From batches of the user's data to feature matrices. Encoders are fitted on training rows."""
