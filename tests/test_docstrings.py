"""Every public name has a numpydoc docstring with an example. `.ci/test_docs.py` runs those."""

import inspect
import re

import pytest

import geoknn as gk


def public_names():
    for package in (gk, gk.jobs, gk.maps):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            if not inspect.ismodule(value):
                yield pytest.param(value, id=path)
            for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
                # scikit-learn and folium document the methods that they supply.
                is_ours = (getattr(method, "__module__", None) or "").startswith("geoknn")
                if callable(method) and is_ours and not member.startswith("_"):
                    yield pytest.param(method, id=f"{path}.{member}")


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^[\w ]+\n-+$|\Z)", docstring, re.M | re.S)
    return found[1] if found else ""


def arguments(value):
    if inspect.isclass(value) and issubclass(value, Exception | dict):
        return set()
    parameters = inspect.signature(value).parameters.values()
    return {p.name for p in parameters if p.kind != p.VAR_KEYWORD} - {"self"}


@pytest.mark.parametrize("value", list(public_names()))
def test_docstring_describes_each_argument_and_gives_an_example(value):
    docstring = inspect.getdoc(value) or ""
    entries = section(docstring, "Parameters") + section(docstring, "Other Parameters")
    if inspect.isclass(value):  # A record's fields are its arguments.
        entries += section(docstring, "Attributes")
    described = re.findall(r"\w+", " ".join(re.findall(r"^([\w*, ]*\w) : ", entries, re.M)))
    assert arguments(value) - set(described) == set()
    assert "geoknn as gk" in section(docstring, "Examples")
