"""The logs of YARN's ResourceManager and of MapReduce application masters."""

import re
from functools import partial
from typing import Final

from pipeline.importers.text import TextFile
from pipeline.importers.trace import Trace
from pipeline.importers.yarn import take_configuration
from pipeline.importers.yarn_log.lines import STAMP, Handlers, dispatch, iso_time
from pipeline.importers.yarn_log.manager import ManagerLog
from pipeline.importers.yarn_log.master import MasterLog
from pipeline.mapping.spelling import tidy

_MASTER: Final = re.compile(r"MRAppMaster: |RMContainerAllocator|TaskAttempt Transitioned")
_MANAGER: Final = re.compile(
    r"\.resourcemanager\.|Assigned container \S+ of capacity|registered with capability"
)
_MASTERS_POOL: Final = "application-masters"
_LONGEST_MESSAGE: Final = 4000


def read(files: list[TextFile], trace: Trace) -> None:
    logs = sorted(take_configuration(files, trace), key=_first_time)  # rotated logs come in any order
    masters = [file for file in logs if _is_masters(file)]
    managers = [file for file in logs if file not in masters]
    manager = ManagerLog(trace)
    manager.finish(max((_read(file, manager.handlers, trace) for file in managers), default=0))
    if managers and masters:
        trace.assume(
            f"masters match tasks to containers and not to nodes, so they have the pool {_MASTERS_POOL}"
        )
    for file in masters:
        master = MasterLog(trace, _MASTERS_POOL if managers else None)
        _read(file, master.handlers, trace)
        master.finish()


def _first_time(file: TextFile) -> str:
    return next((iso_time(stamp) for stamp in map(STAMP.match, file.lines(errors="replace")) if stamp), "")


def _is_masters(file: TextFile) -> bool:
    for line in filter(STAMP.match, file.lines(errors="replace")):
        if _MANAGER.search(line) or _MASTER.search(line):
            return not _MANAGER.search(line)
    return False


def _read(file: TextFile, handlers: Handlers, trace: Trace) -> float:
    """Gives the log's last time. Messages quote users' text in any encoding, which does not matter here."""
    tally, date = trace.tally(file, "lines"), trace.spelling().date
    last = None
    for number, line in enumerate(map(tidy, file.lines(errors="replace")), 1):
        if stamp := STAMP.match(line):
            last = iso_time(stamp)
            tally.take(number, dispatch, handlers, line[:_LONGEST_MESSAGE], partial(date, last))
        else:
            tally.skip("it does not begin with a time, such as 2025-01-31 14:05:00,123")
    return date(last) if last else 0
