"""The sparse hinge loss and its solver, for more classes than dense weights allow."""
