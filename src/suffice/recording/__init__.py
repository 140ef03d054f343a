"""Launching the probe; storing, merging and advancing recordings."""
