"""The HTML report, drawn from finished records. No figure is computed here."""
