"""Finds the user's functions, and reads what their form alone shows."""
