"""Agents, their fields and sets, random streams, and the frame of an engine."""
