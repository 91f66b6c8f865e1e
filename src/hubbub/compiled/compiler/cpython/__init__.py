"""Python's own objects, on which machine code works through the C API."""
