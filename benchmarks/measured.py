"""Run the `reludiff` command, then print the process's peak memory in kB, where Linux gives it.

The parent cannot ask for it, since `ru_maxrss` of a child starts from the parent's own peak.
"""

import contextlib
import sys

from reludiff.cli import main

if __name__ == "__main__":
    code = main()
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        print(next(line.split()[1] for line in status if line.startswith("VmHWM")))
    sys.exit(code)
