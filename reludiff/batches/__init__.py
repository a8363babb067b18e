"""Lists of instances: reading them, solving each, and keeping results to resume from."""
