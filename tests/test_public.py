"""Every public name has numpydoc with a working example, and a type that checkers can see."""

import doctest
import inspect
import re

import pytest

import clnn
from tests.helpers import ROOT, python

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (clnn, clnn.sparse)
    for name in module.__all__
    if name != "sparse"
}


def described(thing):
    """The names that head an entry with a description below it."""
    heads = re.findall(r"^([\w*, ]+)(?: : .*)?\n    \S", inspect.getdoc(thing), re.MULTILINE)
    return {name.strip(" *") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    thing = PUBLIC[name]
    methods = [
        method
        for attribute, method in inspect.getmembers(thing, inspect.isroutine)
        if attribute == "__call__" or not attribute.startswith("_")
        if callable(method) and getattr(method, "__module__", "").startswith("clnn")
    ]
    for function in [thing] * (name != "clnn.ClnnError") + methods:
        wanted = inspect.signature(function).parameters.keys() - {"self"}
        assert wanted <= described(function), function
    assert f"{thing.__module__}.{thing.__name__}" == name


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_a_type_checker_sees_the_names(tmp_path):
    pytest.importorskip("mypy")
    lines = [f"reveal_type({name})" for name in PUBLIC]
    program = "\n".join(["import clnn", *lines, "clnn.MLPClassifier(max_iter='many')"])
    report = python(
        "-m",
        "mypy",
        "--cache-dir",
        tmp_path,
        "--config-file=",
        "--ignore-missing-imports",
        "-c",
        program,
    ).stdout
    assert report.count('Revealed type is "def (') == len(PUBLIC), report
    assert '"max_iter" to "MLPClassifier" has incompatible type' in report


def test_the_api_reference_has_every_name():
    assert set(re.findall(r":: (clnn\S+)", (ROOT / "docs/api.rst").read_text())) == set(PUBLIC)
