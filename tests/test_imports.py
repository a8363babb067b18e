"""Imports run one way, and the verifier loads only what it needs."""

import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib import metadata

import pytest

import reludiff
from tests.shared_data import CHECKOUT

# A part may import only the parts before it.
LAYERS = """
    _floating properties support network claim question formats lowering exact paper runtimes
    transforms certificate engine workflows testing adequacy report cli __main__
"""
LEVEL = {part: level for level, part in enumerate(LAYERS.split())}

HEAVY = {"onnx", "onnxruntime", "scipy", "sklearn", "matplotlib", "jinja2", "dask", "tqdm", "torch"}
TOOLS = "testing adequacy report.page workflows.batch runtimes formats.onnx"


def imports_by_part():
    """Map each part of the package to the parts that it imports anywhere, inside functions too."""
    found = {}
    for path in (CHECKOUT / "reludiff").rglob("*.py"):
        part = path.relative_to(CHECKOUT / "reludiff").parts[0].removesuffix(".py")
        names = [name.split(".") for name in imported_names(path)]
        parts = {name[1] for name in names if name[0] == "reludiff" and len(name) > 1}
        found[part] = found.get(part, set()) | parts - {part}
    del found["__init__"]
    return found


def imported_names(path, for_types=True):
    tree = ast.parse(path.read_text())
    if not for_types:
        tree.body = [node for node in tree.body if not isinstance(node, ast.If)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_imports_run_one_way():
    graph = imports_by_part()
    assert graph.keys() <= LEVEL.keys(), "give each new part its place in LAYERS"
    edges = [(part, used) for part in graph for used in graph[part]]
    assert [(part, used) for part, used in edges if LEVEL[used] > LEVEL[part]] == []


def test_no_modules_import_each_other_in_a_circle():
    paths = (CHECKOUT / "reludiff").rglob("*.py")
    names = {".".join(p.relative_to(CHECKOUT).with_suffix("").parts): p for p in paths}
    names = {name.removesuffix(".__init__"): path for name, path in names.items()}
    graph = {
        name: {
            used if used in names else used.rpartition(".")[0]
            for used in imported_names(path, False)
        }
        for name, path in names.items()
        if name != "reludiff"
    }
    TopologicalSorter(graph).prepare()  # raises CycleError, with the circle


def test_importing_the_package_loads_nothing_else():
    loaded = modules_after("import reludiff")
    assert {name for name in loaded if name.startswith(("reludiff", "numpy"))} == {"reludiff"}


def test_a_small_verify_loads_no_heavy_package_and_no_testing_tool():
    loaded = modules_after(
        "from reludiff.cli import main\n"
        "assert main('verify --box nnets/controller_box.json nnets/controller.nnet "
        "nnets/controller_fp16.nnet 0.5'.split()) == 0"
    )
    assert "reludiff.engine.solve" in loaded
    assert loaded & (HEAVY | {f"reludiff.{tool}" for tool in TOOLS.split()}) == set()


@pytest.mark.parametrize("name", reludiff.__all__)
def test_each_public_name_is_documented_and_hidden_by_no_submodule(name):
    assert getattr(reludiff, name).__doc__
    assert getattr(reludiff, name).__name__ == name
    assert name not in LEVEL


def test_type_checkers_see_the_same_names_as_python():
    declared = set(imported_names(CHECKOUT / "reludiff" / "__init__.py"))
    exported = {f"reludiff.{module}.{name}" for name, module in reludiff._MODULE_OF.items()}
    assert {name for name in declared if name.startswith("reludiff.")} == exported


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="verfy"):
        _ = reludiff.verfy


def test_the_version_is_the_one_that_is_packaged():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert reludiff.__version__ == project["version"] == metadata.version("reludiff")
