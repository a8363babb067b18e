"""`python -m reludiff` is the `reludiff` command."""

import sys

from reludiff.cli import main

if __name__ == "__main__":
    sys.exit(main())
