"""Show that the campaign can fail: plant one fault at a time in a copy of the source.

Exits with 1 unless each fault gives a wrong answer, in a case that passes without the fault.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.campaign.changes import CHANGES
from tests.shared_data import CHECKOUT


def changed(text, change):
    pattern = r"\s*".join(map(re.escape, "".join(change.old.split())))
    result, count = re.subn(pattern, lambda _: change.new, text)
    if count != 1:
        raise LookupError(f"{change.path} holds {change.old!r} {count} times, and not once")
    return result


class Copy:
    """The source in a folder of its own, with its own build of the core."""

    def __init__(self, folder):
        self._folder = folder
        built = shutil.ignore_patterns("*.so", "__pycache__")
        for part in ("csrc", "reludiff", "tests"):
            shutil.copytree(CHECKOUT / part, folder / part, ignore=built)
        self._cmake("-Scsrc", "-Bbuild", "-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}")

    @contextlib.contextmanager
    def sabotaged(self, change):
        path = self._folder / change.path
        text = path.read_text()
        path.write_text(changed(text, change))
        yield
        path.write_text(text)

    def campaign(self, *arguments):
        """Rebuild what has changed, and run the campaign on it."""
        self._cmake("--build", "build", "--parallel", str(os.cpu_count()))
        for module in self._folder.glob("reludiff/**/*.so"):
            module.unlink()  # cmake takes one that is less than a second older as up to date
        self._cmake("--install", "build", "--prefix", ".")
        # -S leaves out the hook by which an editable install would import the checkout instead.
        command = [sys.executable, "-S", "-B", "-m", "tests.campaign", *map(str, arguments)]
        packages = (folder for folder in sys.path if Path(folder).resolve() != CHECKOUT)
        return self._run(command, PYTHONPATH=os.pathsep.join(packages))

    def _cmake(self, *arguments):
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        done = self._run(["cmake", *arguments], PATH=search_path)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)

    def _run(self, command, **variables):
        environment = os.environ | variables
        return subprocess.run(
            command, cwd=self._folder, env=environment, capture_output=True, text=True, check=False
        )


def first_wrong_seed(copy, name, cases):
    """A crash does not count: the fault must show as a wrong answer."""
    change = CHANGES[name]
    with copy.sabotaged(change):
        done = copy.campaign("--family", change.family, "--cases", cases, "--fail-fast")
    if not done.stdout:
        sys.exit(f"With {name}, the campaign did not run:\n{done.stderr}")
    found = re.search(r"^WRONG seed (\d+).*", done.stdout, re.MULTILINE)
    if not (found and done.returncode):
        print(f"{name:24}SURVIVED\n{done.stdout}{done.stderr}", flush=True)
        return None
    print(f"{name:24}caught: {found[0].removeprefix('WRONG ')}", flush=True)
    return found[1]


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.campaign.sabotage", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(CHANGES)}")
    parser.add_argument("--cases", type=int, default=5000, help="the most to run for one fault")
    args = parser.parse_args(arguments)
    names = args.names or list(CHANGES)
    for name in set(names) - set(CHANGES):
        parser.error(f"there is no fault {name!r}")

    with tempfile.TemporaryDirectory(prefix="reludiff-sabotage-") as folder:
        copy = Copy(Path(folder))
        seeds = [seed for name in names if (seed := first_wrong_seed(copy, name, args.cases))]
        if seeds and (control := copy.campaign("--replay", *seeds)).returncode:
            faults = re.findall(r"^[A-Z]+ seed .*", control.stdout, re.MULTILINE)
            sys.exit("\n".join(["Without a fault:", *faults, control.stderr]))
    print(f"{len(seeds)} of {len(names)} faults were caught, in cases that pass without them")
    return int(len(seeds) < len(names))


if __name__ == "__main__":
    sys.exit(main())
