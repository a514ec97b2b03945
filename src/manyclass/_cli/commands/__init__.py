"""One command a file. Each imports its workflow when it runs, so ``--help`` answers at once."""
