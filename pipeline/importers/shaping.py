"""Parsed JSON or YAML into the struct that describes it."""

from typing import TypeVar

import msgspec

from pipeline.formats.shapes import Entry, Shaper
from topics.errors import InputError

S = TypeVar("S", bound=msgspec.Struct)


def shape(document: object, kind: type[S]) -> S:
    """Keys that the struct lacks are passed over."""
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError:
        # Far slower, but it keeps a name such as 1.10 as it was spelt, and explains what is wrong.
        built = Shaper(_refuse, lambda entry, hint: None).build(Entry(document), kind)
        assert built is not None
        return built


def _refuse(entry: Entry, cause: str) -> None:
    raise InputError(f"{entry.path or 'it'} {cause}" + (f" (line {entry.line})" if entry.line else ""))
