"""Calls to the outside world, whose answers are kept so that a run can be repeated."""
