"""What agents tell each other: messages, the bus that carries them, and perception."""
