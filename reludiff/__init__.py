"""Prove that a changed neural network stays within epsilon of the original."""
