"""Every public name has a numpydoc docstring that agrees with its signature."""

import ast
import doctest
import inspect
import re
import subprocess
import sys

import pytest
from numpydoc.docscrape import NumpyDocString

import knn
from knn._metrics.table import FORMULAS
from knn.distributed import ShardedIndex
from knn.explanation import Explanation
from knn.selection import KChoice

TOP = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (knn, knn.plot, knn.distributed)
    for name in module.__all__
    if name not in ("__version__", "NotFittedError")
}
MEMBERS = {
    f"{owner}.{name}": member
    for owner, thing in TOP.items()
    if inspect.isclass(thing)
    for name, member in inspect.getmembers(thing)
    if not name.startswith("_")
}
PROPERTIES = {name: member for name, member in MEMBERS.items() if isinstance(member, property)}
METHODS = {name: member for name, member in MEMBERS.items() if inspect.isfunction(member)}
REFUSALS = {n: m for n, m in METHODS.items() if m.__annotations__["return"] == "NoReturn"}
CALLED = TOP | {name: method for name, method in METHODS.items() if name not in REFUSALS}
CALLED["ShardedIndex.query"] = ShardedIndex.query
RESULTS = {"KChoice": KChoice, "Explanation": Explanation, "ShardedIndex": ShardedIndex}
RESULTS["NotFittedError"] = knn.NotFittedError
STARS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def each(things):
    return pytest.mark.parametrize("thing", things.values(), ids=things)


def parsed(thing):
    return NumpyDocString(inspect.cleandoc(thing.__doc__))


def stated_default(entry):
    _, found, text = entry.type.partition("default=")
    return ast.literal_eval(text) if found else inspect.Parameter.empty


@each(CALLED)
def test_parameters_and_defaults_are_those_of_the_signature(thing):
    real = [
        (STARS.get(parameter.kind, "") + name, repr(parameter.default))
        for name, parameter in inspect.signature(thing).parameters.items()
        if name != "self"
    ]
    entries = parsed(thing)["Parameters"]
    assert [(entry.name, repr(stated_default(entry))) for entry in entries] == real
    assert all(entry.desc and (entry.type or entry.name.startswith("*")) for entry in entries)


@each({name: thing for name, thing in CALLED.items() if inspect.isfunction(thing)})
def test_a_result_is_described_if_there_is_one(thing):
    entries = parsed(thing)["Returns"]
    assert bool(entries) == (thing.__annotations__["return"] not in (None, "None"))
    assert all(entry.type and entry.desc for entry in entries)


@each(CALLED | RESULTS)
def test_there_is_an_example_that_imports_the_package(thing):
    examples = doctest.DocTestParser().get_examples("\n".join(parsed(thing)["Examples"]))
    assert "import knn\n" in [example.source for example in examples]


def test_doctest_finds_every_example():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "knn"]
    sources = [m for m in modules if vars(m).get("__file__", "").endswith(".py")]
    found = {test.docstring for module in sources for test in doctest.DocTestFinder().find(module)}
    assert [name for name, thing in (CALLED | RESULTS).items() if thing.__doc__ not in found] == []


@each(CALLED | RESULTS | REFUSALS | PROPERTIES)
def test_there_is_a_summary_and_no_placeholder(thing):
    assert len(parsed(thing)["Summary"]) == 1
    assert parsed(thing)["Summary"][0].endswith(".")
    assert not re.findall(r"\{\w+\}", thing.__doc__)


@each({name: thing for name, thing in TOP.items() if hasattr(thing, "fit")})
def test_the_listed_attributes_are_the_fitted_ones(thing):
    fitted = [name for name in dir(thing) if name.endswith("_") and not name.startswith("_")]
    assert sorted(entry.name for entry in parsed(thing)["Attributes"]) == fitted


@each({"KChoice": KChoice, "Explanation": Explanation})
def test_a_named_tuple_lists_its_fields(thing):
    assert tuple(entry.name for entry in parsed(thing)["Attributes"]) == thing._fields


@each(
    {name: thing for name, thing in TOP.items() if "metric" in inspect.signature(thing).parameters}
)
def test_the_listed_metrics_are_those_of_the_table(thing):
    (entry,) = (entry for entry in parsed(thing)["Parameters"] if entry.name == "metric")
    heads = [line.partition(":")[0] for line in entry.desc if line.startswith("- ")]
    is_sharded = thing.__module__ == "knn.distributed"
    metrics = [metric for metric in FORMULAS if not (is_sharded and metric.fitted_on == "all")]
    listed = sorted(sorted(re.findall(r'"(\w+)"', head)) for head in heads)
    assert listed == sorted(sorted([metric.name, *metric.spellings]) for metric in metrics)


def test_the_package_imports_without_docstrings():
    code = "import knn.plot; assert knn.KDTree.__doc__ is knn.plot.voronoi.__doc__ is None"
    subprocess.run([sys.executable, "-B", "-OO", "-c", code], check=True)
