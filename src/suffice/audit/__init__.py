"""Plans held against full runs."""
