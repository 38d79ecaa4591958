"""`help()` on anything public shows its keywords, what it returns, and an example that runs."""

import doctest
import inspect
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gpusel
from gpusel.batch.selection import SearchBatch
from gpusel.batch.shrinkage import RidgeBatch
from gpusel.inputs.design.options import DesignOptions
from gpusel.keywords import RidgeKeywords, TermKeywords
from gpusel.r.crosscheck import CrossCheck
from gpusel.results.linear_subsets.all_subsets import AllSubsets
from gpusel.results.ridge.fits import RidgeFits
from gpusel.shrinkage.choice import RULES, Settings

BATCH = {f"batch.{name}": getattr(gpusel.batch, name) for name in gpusel.batch.__all__}
ESTIMATORS = {name: getattr(gpusel.estimators, name) for name in gpusel.estimators.__all__}
EXPORTED = {name: getattr(gpusel, name) for name in gpusel.__all__} | BATCH | ESTIMATORS
FUNCTIONS = {name: public for name, public in EXPORTED.items() if inspect.isfunction(public)}
GROUPED = {name: public for name, public in FUNCTIONS.items() if hasattr(public, "__signature__")}
CLASSES = [public for public in EXPORTED.values() if inspect.isclass(public)]
CLASSES += [AllSubsets, CrossCheck, RidgeBatch, RidgeFits, SearchBatch]
NOT_FOR_USERS = ("Factor.standard_root", "Factor.to_host", "GlmFit.selective", "RidgeFits.plot")
METHODS = {
    method.__qualname__: method
    for owner in CLASSES
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if name[0] != "_" and method.__module__.startswith("gpusel")
    if method.__qualname__ not in NOT_FOR_USERS
}
PUBLIC = FUNCTIONS | ESTIMATORS | METHODS | {"r.expose": gpusel.r.expose}
NEEDS_R = ("crosscheck", "r.expose")


@pytest.mark.parametrize("name", PUBLIC)
def test_help_is_complete(name):
    """To pass, use `docstrings.documented`, and end the docstring with `>>>` lines."""
    public = PUBLIC[name]
    parts = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.getdoc(public))
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    parameters = [p for p in inspect.signature(public).parameters.values() if p.name != "self"]
    assert [p for p in parameters if p.kind == p.VAR_KEYWORD] == []
    described = re.findall(r"(?m)^(\w+)\n    \S", sections.get("Parameters", ""))
    assert described == [p.name for p in parameters]
    if inspect.signature(public).return_annotation is not None or inspect.isclass(public):
        assert sections["Attributes" if inspect.isclass(public) else "Returns"].strip()
    assert ">>>" in sections["Examples"]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, request, tmp_path, monkeypatch):
    if name in NEEDS_R:
        request.getfixturevalue("r")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    plt.close("all")
    assert (failed, tried > 1) == (0, True)


@pytest.mark.parametrize("name", GROUPED)
def test_a_keyword_that_help_does_not_show_is_refused(name):
    cars, own = gpusel.example("mtcars"), name.removeprefix("batch.")
    if "weights" in inspect.signature(GROUPED[name]).parameters:
        with pytest.raises(TypeError, match=f"{own} takes no keyword 'wieghts'.*mean 'weights'"):
            GROUPED[name]("mpg ~ .", cars, wieghts="wt")
    with pytest.raises(TypeError, match="'all_levels'"):
        GROUPED[name](cars, all_levels=True)


def test_editors_see_the_names_that_the_package_has():
    stub = Path(gpusel.__file__).with_suffix(".pyi").read_text()
    homes = {name: home for home, name in re.findall(r"from (\S+) import (\w+)", stub)}
    assert sorted(homes) == dir(gpusel)
    assert all(getattr(import_module(homes[name]), name) is getattr(gpusel, name) for name in homes)


def test_the_defaults_in_help_are_those_of_the_layers_below():
    hints = TermKeywords.__annotations__ | RidgeKeywords.__annotations__
    for field in (*fields(DesignOptions), *fields(Settings)):
        if field.name in hints and field.name != "backend":
            assert hints[field.name].__metadata__[0] == field.default, field.name
    assert all(f'"{rule}"' in gpusel.ridge.__doc__ for rule in RULES)


def test_a_keyword_of_the_other_search_is_pointed_there():
    cars = gpusel.example("mtcars")
    with pytest.raises(TypeError, match=r"best\(criterion\).*best_model"):
        gpusel.best_subsets("mpg ~ .", cars, criterion="aic")
    with pytest.raises(TypeError, match=r"best_subsets\(method=\)"):
        gpusel.best_model("mpg ~ .", cars, method="forward")
