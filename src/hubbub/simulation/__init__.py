"""The model and its run loop, which tie the other packages together."""
