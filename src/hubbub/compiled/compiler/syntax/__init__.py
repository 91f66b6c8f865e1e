"""Python's statements and expressions, a file for each kind."""
