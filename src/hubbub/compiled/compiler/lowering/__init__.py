"""A `Program` is the whole output, and a `Builder`, always called `b`, writes one function."""
