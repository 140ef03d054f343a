"""Frozen values that several layers share."""
