"""One file's syntax as plain facts, and the diff of two versions."""
