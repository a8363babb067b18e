"""Every `sh` and `python` block of the README and the docs runs.

A page's blocks run in order, in a scratch folder that holds a copy of nnets/. Its Python blocks
share one interpreter, and its shell blocks start from there. Each command must exit with 0, or
with N if it ends in `# exit N`. What cannot run here goes into a `console` block.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.shared_data import CHECKOUT, NNETS

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
FOLDER_READMES = [CHECKOUT / name / "README.md" for name in ("benchmarks", "nnets", "properties")]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
EXPECTED_EXIT = re.compile(r"[ \t]+# exit (\d+)\b.*$", re.MULTILINE)
LINK = re.compile(r"\]\(([^)#:]*)(?:#([^)]*))?\)")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)


def blocks(text):
    """Yield each block's first line, language and code."""
    for match in BLOCK.finditer(text):
        indent, language, code = match.groups()
        code = re.sub(f"^{indent}", "", code, flags=re.MULTILINE)
        yield text.count("\n", 0, match.start()) + 2, language, code


def script_of(text, name):
    """Return a Python program that runs a page's blocks."""
    steps = []
    for line, language, code in blocks(text):
        if language == "python":
            source = "\n" * (line - 1) + code
            steps.append(f"exec(compile({source!r}, {name!r}, 'exec'), page)")
        elif language == "sh":
            checked = EXPECTED_EXIT.sub(r" && status=0 || status=$?; test $status = \1", code)
            command = ["bash", "-exo", "pipefail", "-c", checked]
            steps.append(f"subprocess.run({command!r}, check=True)")
    return "\n".join(["import subprocess", "page = {'__name__': '__main__'}", *steps])


def run_page(text, name, folder):
    shutil.copytree(NNETS, folder / "nnets")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, "-c", script_of(text, name)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


@pytest.fixture(params=PAGES, ids=lambda page: page.name)
def page(request):
    return request.param


def test_the_examples_run(page, tmp_path):
    done = run_page(page.read_text(), str(page), tmp_path)
    assert done.returncode == 0, done.stdout


def test_no_example_escapes_under_another_name(page):
    languages = {language for _, language, _ in blocks(page.read_text())}
    assert not languages & {"", "bash", "shell", "zsh", "py", "python3", "pycon"}


def anchors(page):
    headings = HEADING.findall(BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES, *FOLDER_READMES], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in LINK.findall(BLOCK.sub("", path.read_text())):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    linked = {CHECKOUT / name for name, _ in LINK.findall(PAGES[0].read_text())}
    assert set(PAGES[1:]) - linked == set()


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("```sh\nfalse\ntrue\n```", False),
        ("```sh\nfalse | cat\n```", False),
        ("```sh\n(exit 3)  # exit 3\n```", True),
        ("```sh\n(exit 1)  # exit 3\n```", False),
        ("```sh\ntrue  # exit 1\ntrue\n```", False),
        ("```python\nassert False\n```", False),
        ("```python\nx = 1\n```\n```sh\ntouch f\n```\n```python\nopen('f').read(x)\n```", True),
        ("```console\nfalse\n```", True),
    ],
)
def test_the_runner_notices_a_failing_example(text, passes, tmp_path):
    assert (run_page(text, "page.md", tmp_path).returncode == 0) == passes
