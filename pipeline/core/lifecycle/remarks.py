"""An event that changes nothing and is worth reporting. One that is refused raises InputError instead."""

from typing import NamedTuple


class Ignored(NamedTuple):
    code: str
    message: str


def unknown_workload(name: str) -> Ignored:
    return Ignored("unknown-workload", f"workload {name} is not known")
