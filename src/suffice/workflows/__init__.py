"""One module per command: the only place where the layers are wired together."""
