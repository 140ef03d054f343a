"""Targets found in source, without running it."""
