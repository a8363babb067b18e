"""The compiled core, and what to do when it is missing."""

try:
    from reludiff.engine._native import MAX_DEPTH, Prepared, Search, kernels
except ModuleNotFoundError as error:
    raise ImportError(
        "reludiff's compiled core is missing. Python started in a checkout finds ./reludiff before "
        "an installed copy: run it from another folder, or install with `pip install -e .`"
    ) from error

__all__ = ["MAX_DEPTH", "Prepared", "Search", "kernels"]
