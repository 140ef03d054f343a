"""Git, processes, atomic files and configuration."""
