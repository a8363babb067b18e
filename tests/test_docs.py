"""Every `sh` and `python` block of the README and the docs runs, and prints what they say.

A page's blocks run in order, in a scratch folder that holds a copy of nnets/. Its Python blocks
share one interpreter, and its shell blocks start from there. Each command must exit with 0, or
with N if it ends in `# exit N`. What cannot run here goes into a `console` block.

A `text` block right after one of them is what that prints on standard output. In it `...` stands
for any part of a line, or for any lines if it is alone, and all runs of blanks are alike.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys

import pytest

import reludiff.adequacy
from tests.shared_data import CHECKOUT, NNETS

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
FOLDER_READMES = [CHECKOUT / name / "README.md" for name in ("benchmarks", "nnets", "properties")]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
EXPECTED_EXIT = re.compile(r"[ \t]+# exit (\d+)\b.*$", re.MULTILINE)
LINK = re.compile(r"\]\(([^)#:]*)(?:#([^)]*))?\)")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
END_OF_BLOCK = "\f"


def blocks(text):
    """Yield each block's first line, language and code, and the `text` right after it, or None."""
    for match in BLOCK.finditer(text):
        following = BLOCK.match(text[match.end() :].lstrip("\n"))
        shown = following[3] if following and following[2] == "text" else None
        indent, language, code = match.groups()
        code = re.sub(f"^{indent}", "", code, flags=re.MULTILINE)
        yield text.count("\n", 0, match.start()) + 2, language, code, shown


def script_of(text, name):
    """Return a Python program that runs a page's blocks."""
    steps = []
    for line, language, code, _ in blocks(text):
        if language == "python":
            source = "\n" * (line - 1) + code
            steps.append(f"exec(compile({source!r}, {name!r}, 'exec'), page)")
        elif language == "sh":
            checked = EXPECTED_EXIT.sub(r" && status=0 || status=$?; test $status = \1", code)
            command = ["bash", "-exo", "pipefail", "-c", checked]
            steps.append(f"subprocess.run({command!r}, check=True)")
        steps.append(f"print({END_OF_BLOCK!r}, end='')")
    return "\n".join(["import subprocess", "page = {'__name__': '__main__'}", *steps])


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def fits(shown, printed):
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in lines_of(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in lines_of(printed)))


def faults_of(text, name, folder):
    """Run a page, and return what went wrong as text."""
    shutil.copytree(NNETS, folder / "nnets")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-u", "-c", script_of(text, name)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    outputs = done.stdout.split(END_OF_BLOCK)
    if done.returncode:
        return f"{done.stderr}\nThe failing block printed:\n{outputs[-1]}"
    faults = []
    for (line, language, _, shown), printed in zip(blocks(text), outputs[:-1], strict=True):
        if language in ("sh", "python") and shown and not fits(shown, printed):
            absent = [each for each in lines_of(shown) if not fits(f"...\n{each}\n...", printed)]
            faults.append(f"{name}:{line} prints other lines, and lacks {absent}:\n{printed}")
    return "\n".join(faults)


@pytest.fixture(params=PAGES, ids=lambda page: page.name)
def page(request):
    return request.param


def test_the_examples_run(page, tmp_path):
    text = page.read_text()
    if "\nimport torch\n" in text and not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    if faults := faults_of(text, str(page), tmp_path):
        pytest.fail(faults, pytrace=False)


def test_no_example_escapes_under_another_name(page):
    languages = {language for _, language, _, _ in blocks(page.read_text())}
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


def test_the_api_reference_has_each_public_name_once():
    listed = re.findall(r"^::: reludiff\.(.*)$", (CHECKOUT / "docs/api.md").read_text(), re.M)
    below = [f"adequacy.{name}" for name in {*reludiff.adequacy.__all__} - {*reludiff.__all__}]
    assert sorted(listed) == sorted([*reludiff.__all__, *below])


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
        ("```sh\necho a\n```\n\n```text\na\n```", True),
        ("```sh\necho a\n```\n\n```text\nb\n```", False),
        ("```sh\necho a\n```\nAnother thing:\n```text\nb\n```", True),
        ("```python\nprint(1)\n```\n```python\nprint(2)\n```\n```text\n2\n```", True),
        ("```python\nprint(1)\n```\n```python\nprint(2)\n```\n```text\n1\n```", False),
    ],
)
def test_the_runner_notices_a_failing_example(text, passes, tmp_path):
    assert (not faults_of(text, "page.md", tmp_path)) == passes


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("bound 0.125\ntime 3 ms", True),
        ("bound 0.1...\ntime ...", True),
        ("...\ntime 3 ms\n...", True),
        ("bound 0.125", False),
        ("bound 0.2...\n...", False),
        ("bound ... ms", False),
        ("bound 0.1.5\n...", False),
    ],
)
def test_an_ellipsis_hides_only_what_it_stands_for(shown, expected):
    assert bool(fits(shown, "bound   0.125\n\ntime    3 ms\n")) == expected
