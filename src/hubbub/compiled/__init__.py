"""The compiled engine: agents in native memory, and their methods in machine code."""
