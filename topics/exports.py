"""The marker lines of an exported journal, which is otherwise a log of events, one a line."""

from typing import TypeAlias

from msgspec import Struct

from topics.times import Timestamp


class _Marker(Struct, kw_only=True, tag_field="type"):
    pass


class ExportStart(_Marker, kw_only=True, tag="export"):
    """The first line. From here on cycles are marked, and `duration` implies no ending."""

    format: int
    release: str


class StoredRow(_Marker, kw_only=True, tag="row"):
    """One row of the checkpoint that a pool starts from. All come before the pool's first cycle."""

    pool: str
    key: str
    value: str


class CycleStart(_Marker, kw_only=True, tag="cycle"):
    """The events up to the next marker are one cycle of this pool. With none, it only advances time."""

    pool: str
    time: Timestamp


class ExportEnd(_Marker, kw_only=True, tag="end"):
    """The last line. Timers still set are not run."""


Marker: TypeAlias = ExportStart | StoredRow | CycleStart | ExportEnd
