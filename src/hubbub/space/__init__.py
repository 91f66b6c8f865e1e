"""Where agents are, and who is near."""
