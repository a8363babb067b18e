"""The verifier: pairing, the native search, and the replay of what it finds."""
