"""The verifier: from a query to a search, and from its bounds and points to a result."""

import reludiff.support.floating  # noqa: F401 (it explains a missing build, so it goes first)
