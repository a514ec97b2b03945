"""The experiments of the two papers. Run each from the repository's root, as a module."""
