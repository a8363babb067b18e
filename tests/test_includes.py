"""In the C core, includes and calls run one way: between folders, and between a folder's files."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

import pytest

from tests.shared_data import CHECKOUT

# A folder may use those before it. The first is `reludiff.h`.
FOLDERS = ("", "support", "kernels", "relax", "passes", "windows", "tune", "search")

_DEFINITION = re.compile(
    r"^(?!static|extern|typedef)\w[^;{}()=]*?\b(rd_\w+) ?(?:\([^;{]*\{|=)", re.M
)


def core_sources():
    core = CHECKOUT / "csrc"
    paths = [path for path in core.rglob("*") if path.suffix in (".c", ".h", ".inc")]
    return {path.relative_to(core).as_posix(): path.read_text() for path in paths}


def module_of(path):
    """A header and its source are one module."""
    return str(PurePosixPath(path).with_suffix(""))


def uses_of(sources):
    """Map each module to those that it includes, or whose functions and tables it names."""
    code = {path: re.sub(r"/\*.*?\*/", "", text, flags=re.S) for path, text in sources.items()}
    owners = {name: path for path, text in code.items() for name in _DEFINITION.findall(text)}
    uses = {module_of(path): set() for path in code}
    for path, text in code.items():
        included = re.findall(r'#include "(.*)"', text)
        # A declaration starts in the first column and opens no brace.
        bodies = " ".join(re.findall(r"^ .*|\{.*", text, re.M))
        named = [owners[name] for name in re.findall(r"\brd_\w+", bodies) if name in owners]
        uses[module_of(path)] |= set(map(module_of, included + named)) - {module_of(path)}
    return uses


def upward(uses):
    def rank(module):
        return FOLDERS.index(module.rpartition("/")[0])

    return [(user, used) for user in uses for used in uses[user] if rank(used) > rank(user)]


def test_no_folder_uses_a_later_one():
    assert upward(uses_of(core_sources())) == []


def test_no_files_use_each_other_in_a_circle():
    uses = uses_of(core_sources())
    assert set(TopologicalSorter(uses).static_order()) == set(uses)


@pytest.mark.parametrize(
    "addition",
    [
        '#include "passes/tighten.h"',
        "void rd_tighten(void);\nstatic void again(void) { rd_tighten(); }",
    ],
    ids=["include", "call"],
)
def test_a_circle_within_a_folder_is_caught(addition):
    sources = core_sources()
    sources["passes/planes.c"] += addition
    with pytest.raises(CycleError):
        TopologicalSorter(uses_of(sources)).prepare()


def test_a_call_upwards_through_the_public_header_is_caught():
    sources = core_sources()
    sources["tune/tuning.c"] += "static void quit(void) {\n    rd_search_stop(NULL);\n}"
    assert upward(uses_of(sources)) == [("tune/tuning", "search/search")]
