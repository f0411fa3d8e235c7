"""Whatever a public function returns can be named, and its string choices are spelt out."""

import annotationlib
import dataclasses
import inspect
import re
import typing
from types import SimpleNamespace

import pytest

import howsparse
from howsparse._records import TEXT_ATTRIBUTE


def get_hints(owner):
    """Names that are imported for type checkers alone stay unresolved."""
    return typing.get_type_hints(owner, format=annotationlib.Format.FORWARDREF)


def flatten_hint(hint):
    yield typing.get_origin(hint) or hint
    inner = [hint.__value__] if isinstance(hint, typing.TypeAliasType) else typing.get_args(hint)
    for argument in inner:
        yield from flatten_hint(argument)


def list_exposed_types(obj):
    """The types that a function returns, or a class's fields, properties and methods."""
    if inspect.isfunction(obj):
        yield get_hints(obj).get("return")
    elif inspect.isclass(obj):
        if dataclasses.is_dataclass(obj):
            # Records are internal: the result gives their text under another name.
            records = {f.name for f in dataclasses.fields(obj) if TEXT_ATTRIBUTE in f.metadata}
            fields = get_hints(obj).items()
            yield from (hint for name, hint in fields if name[0] != "_" and name not in records)
        for name, member in inspect.getmembers(obj):
            if not name.startswith("_") and not inspect.isclass(member):
                yield from list_exposed_types(getattr(member, "fget", member))


def find_unexported_types(package):
    public = [getattr(package, name) for name in package.__all__]
    # Matrix is an input, whose methods serve the package itself.
    results = [obj for obj in public if obj is not howsparse.Matrix]
    found = [
        part for obj in results for hint in list_exposed_types(obj) for part in flatten_hint(hint)
    ]
    return {
        part.__name__
        for part in found
        if inspect.isclass(part) and part.__module__.startswith("howsparse") and part not in public
    }


def test_every_type_that_a_result_exposes_is_exported():
    assert find_unexported_types(howsparse) == set()


@pytest.mark.parametrize("name", ["Part", "Landscape", "Needed", "NullCase", "SparsityTest"])
def test_a_missing_export_is_detected(name):
    rest = [other for other in howsparse.__all__ if other != name]
    assert find_unexported_types(SimpleNamespace(**vars(howsparse) | {"__all__": rest})) == {name}


def test_no_string_choice_is_typed_as_any_string():
    public = [getattr(howsparse, name) for name in howsparse.__all__]
    methods = [
        method
        for obj in filter(inspect.isclass, public)
        for name, method in inspect.getmembers(obj, inspect.isfunction)
        if not name.startswith("_")
    ]
    untyped = {
        (owner.__name__, name)
        for owner in [*filter(inspect.isfunction, public), *methods, howsparse.Options]
        for name, hint in get_hints(owner).items()
        if hint in (str, str | None) and not re.fullmatch("return|path", name)
    }
    assert untyped == set()


def test_no_field_holds_a_choice_typed_as_any_string():
    public = [getattr(howsparse, name) for name in howsparse.__all__]
    texts = {
        f"{record.__name__}.{name}"
        for record in filter(dataclasses.is_dataclass, public)
        for name, hint in get_hints(record).items()
        if hint in (str, str | None)
    }
    assert texts == {
        "Region.chromosome",
        "SensitivityCase.error",
        "SeparationRate.formula",
    }
