"""Python's built-ins, containers and standard library. library.py chooses who writes each call."""
