"""Certificates for fitted classifiers: the evidence is drawn here from a model and rows."""
