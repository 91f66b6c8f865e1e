"""What agents tell each other and the log."""
