"""Writes the typed language: functions, branches, loops and conversions."""
