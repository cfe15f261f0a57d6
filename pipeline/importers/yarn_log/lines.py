"""What Hadoop's daemons write in their logs."""

import re
from collections.abc import Callable, Sequence
from typing import Final, TypeAlias

from pipeline.importers.report import Skip
from pipeline.importers.yarn import our_resources
from topics.quantities import Quantity

STAMP: Final = re.compile(
    r"\s*\[?(\d{4}-\d\d-\d\d|\d\d/\d\d/\d\d)[ T](\d\d:\d\d:\d\d(?:[,.]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?)"
)
CONTAINER: Final = r"(?P<container>container_(?:e\d+_)?(?P<app>\d+_\d+)_\d+_(?P<serial>\d{1,18}))"
SIZE: Final = r"(?P<size><memory:[^<>]*>)"
DESCRIBED: Final = rf"ContainerId: {CONTAINER},[^<]*? NodeId: (?P<host>[^\s:,]+):[^<]*{SIZE}"
NOTHING_NEW: Final = "it says nothing new about nodes, requests or containers"

Handlers: TypeAlias = Sequence[tuple[re.Pattern[str], Callable[[float, re.Match[str]], None]]]

_AMOUNT: Final = re.compile(r"([\w./-]+): ?(\d{1,18})")


def iso_time(stamp: re.Match[str]) -> str:
    """Hadoop's console layout writes yy/MM/dd."""
    day = "20" + stamp[1].replace("/", "-") if "/" in stamp[1] else stamp[1]
    return f"{day}T{stamp[2]}"


def parse_size(text: str) -> dict[str, Quantity]:
    """`<memory:1024, vCores:1, yarn.io/gpu: 1>`"""
    return our_resources({name: int(amount) for name, amount in _AMOUNT.findall(text)})


def dispatch(handlers: Handlers, line: str, time: Callable[[], float]) -> None:
    for pattern, handle in handlers:
        if match := pattern.search(line):
            handle(time(), match)
            return
    raise Skip(NOTHING_NEW)
