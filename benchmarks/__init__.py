"""Measurements of speed, memory and tightness. README.md says how to run them."""
