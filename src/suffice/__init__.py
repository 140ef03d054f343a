"""Suffice: a merge gate that runs only the tests that a change can affect."""

__version__ = "0.1.0"
