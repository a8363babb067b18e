"""Where the tests' data is: the shipped networks, and the reference data beside the checkout."""

from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent
NNETS = CHECKOUT / "nnets"
SHARED = CHECKOUT.parent / "shared"


def shared(relative):
    """Return the path of a file or folder under ../shared, or skip the test that needs it."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is absent", allow_module_level=True)
    return path
