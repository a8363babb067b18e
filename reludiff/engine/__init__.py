"""The verifier: pairing, the native search, and the replay of what it finds."""

import reludiff.floating  # noqa: F401 (it explains a missing build, so it goes first)
