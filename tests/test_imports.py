import ast
import functools
import graphlib
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.helpers.common import REPOSITORY, class_folders, tfrec

PACKAGE = REPOSITORY / "tfrec_cli"
LAYERS = [
    "cli",
    "api",
    "ops",
    "loader",
    "pipeline",
    "sources",
    "editing",
    "decoded",
    "meaning",
    "dataset",
    "schemas",
    "features",
    "images",
    "records",
    "storage",
    "core",
]
MODULES = [
    path
    for path in PACKAGE.rglob("*.py")
    if not (path.parent == PACKAGE and path.stem.startswith("__"))
]


def layer_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts[0]


def depth(name):
    """The modules at the top of the package are below every layer."""
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


@functools.cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text())))


def imports_of(path):
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = [
        (path.name, name)
        for path in MODULES
        for name in imports_of(path)
        if name.startswith("tfrec_cli.") and depth(name.split(".")[1]) < depth(layer_of(path))
    ]
    assert upward == []


def test_there_are_no_import_cycles():
    """Imports inside functions, and those for type checking, count too."""
    names = {".".join(path.relative_to(REPOSITORY).with_suffix("").parts): path for path in MODULES}
    paths = {name.removesuffix(".__init__"): path for name, path in names.items()}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports_of(path)}
        for module, path in paths.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())  # it raises, naming a cycle
    assert order.index("tfrec_cli.core.sample") < order.index("tfrec_cli.api")


def test_the_pipeline_knows_nothing_of_sources_or_of_kinds():
    for path in (PACKAGE / "pipeline").rglob("*.py"):
        layers = {name.split(".")[1] for name in imports_of(path) if name.startswith("tfrec_cli.")}
        assert not layers & {"sources", "schemas", "meaning", "features", "images"}, path


def test_public_classes_have_a_docstring_and_a_name_of_their_own():
    classes = Counter()
    for path in MODULES:
        module = nodes_of(path)[0]
        assert ast.get_docstring(module), path
        for node in module.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                assert ast.get_docstring(node), (path, node.name)
                classes[node.name] += 1
    assert [name for name, count in classes.items() if count > 1] == []


def test_only_the_command_line_prints_and_nothing_imports_tensorflow():
    for path in MODULES:
        roots = {name.split(".")[0] for name in imports_of(path)}
        assert not roots & {"tensorflow", "torch", "keras"}, path
        if layer_of(path) != "cli":
            calls = (n.func for n in nodes_of(path) if isinstance(n, ast.Call))
            assert not {"print", "sys.exit"} & set(map(ast.unparse, calls)), path
            assert not roots & {"click", "tqdm"}, path


def test_no_module_hides_a_public_function():
    import tfrec_cli

    assert not {path.stem for path in PACKAGE.iterdir()} & set(tfrec_cli.__all__)


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("--help", {"numpy", "PIL", "google", "tqdm", "multiprocessing", "json"}),
        ("count out", {"numpy", "PIL", "google", "tqdm", "multiprocessing"}),
        ("count old", {"numpy", "PIL", "google", "tqdm", "multiprocessing"}),
        ("verify out", {"numpy", "PIL", "google", "tqdm", "multiprocessing"}),
        ("convert photos -o new --check structure", {"numpy", "PIL", "tqdm", "yaml", "jinja2"}),
    ],
)
def test_commands_import_only_what_they_need(arguments, absent):
    tfrec("convert", class_folders(), "-o", "out")
    shutil.copytree(REPOSITORY / "tests/released/1.1", "old")
    command = [sys.executable, "-X", "importtime", "-m", "tfrec_cli", *arguments.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in lines}
    assert "click" in imported
    assert not imported & absent
