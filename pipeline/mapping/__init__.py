"""A declarative mapping from foreign JSON events, or the rows of a table, to allotter's events."""

from pathlib import Path

from pipeline.mapping.rules import EventMapping
from pipeline.mapping.schema import load_spec

__all__ = ["EventMapping", "load_mapping"]


def load_mapping(path: str | Path) -> EventMapping:
    """Raises InputError, naming the rule and field, for a mapping that could never work."""
    return EventMapping(load_spec(path), source=str(path))
