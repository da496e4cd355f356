"""docs/api.md lists every public name with its true signature, and no other."""

import inspect
import re
from pathlib import Path

import jaxbayes
import jaxbayes.plot
import jaxbayes.sklearn
from jaxbayes.sklearn.base import BayesEstimator

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
TABLES = PAGE.partition("## The command line")[0]
# From the code in a row's first cell to the rest of the row.
ROWS = dict(re.findall(r"^\| `([^`]+)` \|(.*)$", TABLES, re.MULTILINE))
PUBLIC = {
    name: getattr(module, name)
    for module in (jaxbayes, jaxbayes.plot, jaxbayes.sklearn)
    for name in module.__all__
}
# Users call methods of these, but never the classes themselves.
INTERFACES = {"Family": [], "Likelihood": ["log_prob"], "Statistics": ["merge"]}


def as_written(name, value):
    """A call without annotations, or the bare name of an attribute."""
    if not callable(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def members(cls):
    """The public methods and properties that jaxbayes gives a class."""
    return {
        as_written(name, value)
        for name, value in inspect.getmembers(cls)
        if not name.startswith("_")
        and getattr(getattr(value, "fget", value), "__module__", "").startswith("jaxbayes")
    }


def test_the_tables_hold_exactly_the_public_names():
    expected = {as_written(name, value) for name, value in PUBLIC.items() if name not in INTERFACES}
    for name, methods in INTERFACES.items():
        assert f"`{name}`" in PAGE
        expected |= {as_written(f"{name}.{m}", getattr(PUBLIC[name], m)) for m in methods}
    expected |= {f"BayesClassifier.{member}" for member in members(jaxbayes.BayesClassifier)}
    expected |= {f"estimator.{member}" for member in members(BayesEstimator)}
    assert set(ROWS) == expected


def test_each_estimator_lists_what_it_adds():
    for name, value in PUBLIC.items():
        if inspect.isclass(value) and issubclass(value, BayesEstimator):
            listed = set(re.findall(r"`(\w+_|\w+\(.*?\))`", ROWS[as_written(name, value)]))
            stored = set(inspect.get_annotations(value))
            assert listed == (members(value) - members(BayesEstimator)) | stored, name
