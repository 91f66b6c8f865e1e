"""Agents, their fields and sets, random streams, and the Python engine."""
