"""The networks as plain modules, with their optimiser and their weights files."""
