"""The code keeps to the layers and rules in docs/architecture.md."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import jaxbayes as jb
from jaxbayes.kernels.forms import Form
from jaxbayes.scoring import KernelLikelihood
from jaxbayes.sklearn.base import BayesEstimator

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "jaxbayes"
TABLE = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
DEPTHS = {name: depth for depth, row in enumerate(TABLE) for name in re.findall(r"`(\w+)/?`", row)}
# Each library's lowest user.
LIBRARIES = {"matplotlib": "plot", "sklearn": "sklearn", "narwhals": "sklearn", "contourpy": "grid"}


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_by(path):
    """The dotted path of each imported name, those inside functions among them."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = [(path, name) for path in PACKAGE.rglob("*.py") for name in imported_by(path)]


def depth_needed_for(name):
    library, *inside = name.split(".")
    if library == "jaxbayes":
        return DEPTHS[inside[0] if inside and inside[0] in DEPTHS else "__init__"]
    return DEPTHS[LIBRARIES[library]] if library in LIBRARIES else len(TABLE)


def test_the_table_names_every_module():
    assert set(DEPTHS) == {part_of(path) for path in PACKAGE.rglob("*.py")}


def test_no_import_points_up_the_table():
    assert not [(p, name) for p, name in IMPORTS if DEPTHS[part_of(p)] > depth_needed_for(name)]


def test_nothing_private_is_imported():
    assert not [(path, name) for path, name in IMPORTS if "._" in name]


@pytest.mark.parametrize("base", [jb.Family, jb.Statistics, KernelLikelihood, Form, BayesEstimator])
def test_a_class_is_abstract_or_final(base):
    def concrete_parents(cls):
        children = [c for c in cls.__subclasses__() if c.__module__.startswith("jaxbayes.")]
        own = [cls] if children and not inspect.isabstract(cls) else []
        return own + [parent for child in children for parent in concrete_parents(child)]

    assert not concrete_parents(base)
