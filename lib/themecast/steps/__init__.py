"""One module per command: read tables, call the domain packages, write tables."""
