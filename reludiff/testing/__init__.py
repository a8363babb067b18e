"""Differential testing: compare models and runtimes on samples, then verify what stands out."""
