"""From scores to labels, ranks and probabilities, a block of rows at a time."""
