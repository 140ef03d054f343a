"""Finished values to text, Markdown and HTML."""
