"""What is known about a value: its type, and the variables that hold its parts."""
