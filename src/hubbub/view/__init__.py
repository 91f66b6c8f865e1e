"""Pictures of a model: what to draw, the figures and the live page."""
