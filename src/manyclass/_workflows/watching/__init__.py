"""After a model is in use: comparing it with its successor, and monitoring it."""
