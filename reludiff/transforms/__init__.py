"""Functions that make a changed copy of a network."""
