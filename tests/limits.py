"""No test's result may depend on the clock."""

HANG = 300  # seconds: a time limit that only a search that never ends would reach
