"""One reader for each other tool's logs, commands or tables."""
