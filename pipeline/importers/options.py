"""What a user can say about an import."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Each field is the flag of the same name of `allotter import`, and takes the same text."""

    nodes: Sequence[str] = ()
    quota: str | None = None
    load: float = 1
    duration: str | None = None
    cut_to_estimate: bool = False
    queue_from: str | None = None
    pool: str | None = None
    no_config: bool = False
    mapping: str | Path | None = None
    unit: Sequence[str] = ()
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    timezone: str | None = None
    encoding: str = "utf-8"
