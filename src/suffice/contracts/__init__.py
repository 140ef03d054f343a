"""Model policies, their bounds and their providers."""
