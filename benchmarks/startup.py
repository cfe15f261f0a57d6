"""How long `allotter check` takes on a small configuration, beside an interpreter that does nothing."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.resources import files
from statistics import median

from benchmarks.session import Session
from benchmarks.table import Row


def startup(session: Session) -> Iterator[Row]:
    ours = _milliseconds(session, "-m", "allotter", "check", str(files("pipeline.demo") / "shared.yaml"))
    yield Row("`allotter check`, start to exit", ours, "ms", ("bare Python", _milliseconds(session, "-c", "")))


def _milliseconds(session: Session, *arguments: str) -> float:
    """The first run writes the bytecode that an installed wheel would have, and does not count."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(session.root)}
    times = []
    for _ in range(1 + 3 * session.repeats):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
        times.append(1000 * (time.perf_counter() - began))
    return median(times[1:])
