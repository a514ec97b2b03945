"""From a model and rows to a certificate: the sources of evidence, and each method."""
