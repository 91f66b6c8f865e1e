"""What agents tell each other: messages, the queue that carries them, and perception."""
