"""What the HTML report shows."""
