"""From labelled rows and options to a fitted head."""
