"""An event that changes nothing and is worth reporting. One that is refused raises InputError instead."""

from typing import NamedTuple

from pipeline.core.pool import Pool


class Ignored(NamedTuple):
    code: str
    message: str


def unknown_workload(pool: Pool, name: str) -> Ignored | None:
    """An event that comes after the workload's finish is a matter of course."""
    if "workload/" + name in pool.tombstones.entries:
        return None
    return Ignored("unknown-workload", f"workload {name} is not known")
