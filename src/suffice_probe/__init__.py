"""Runs inside the user's pytest: the standard library and pytest only."""
