"""The live page: `server` talks to browsers, and `session` leads the run that they watch."""
