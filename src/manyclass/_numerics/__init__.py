"""Compilation, SIMD vectors and scalar numerics. Nothing here knows about classifiers."""
