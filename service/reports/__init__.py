"""Results as people and other tools read them: text for a terminal, HTML and CSV."""
