"""Python's built-ins, containers and standard library. library.py says who writes each."""
