"""A fitted model as plain values, and its answers. Nothing here needs Numba or scikit-learn."""
