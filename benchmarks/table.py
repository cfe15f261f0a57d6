"""The results as Markdown."""

import math
import os
import platform
import re
from pathlib import Path
from typing import Final, NamedTuple

from topics.versions import RELEASE

HEADER: Final = "| Benchmark | allotter | Beside | Ratio | Must reach | Aim |\n|---|--:|---|--:|---|---|"


class Target(NamedTuple):
    """Bounds on a row's ratio or, if it has nothing beside it, on its figure."""

    must: float
    aim: float

    def meets(self, bound: float, value: float) -> bool:
        return value >= bound if self.is_minimum else value <= bound

    @property
    def is_minimum(self) -> bool:
        return self.aim > self.must


class Row(NamedTuple):
    title: str
    figure: float
    unit: str
    beside: tuple[str, float] | None = None
    """A peer or floor, and its figure in the same unit."""
    target: Target | None = None

    @property
    def judged(self) -> float:
        return self.figure / self.beside[1] if self.beside else self.figure

    @property
    def is_missed(self) -> bool:
        return self.target is not None and not self.target.meets(self.target.must, self.judged)

    def __str__(self) -> str:
        figures = 4 if self.unit == "%" else 3
        cells = [self.title, f"{rounded(self.figure, figures)} {self.unit}", "", "", "", ""]
        if self.beside:
            cells[2:4] = f"{self.beside[0]}: {rounded(self.beside[1], figures)}", rounded(self.judged, figures)
        if self.target:
            sign, unit = "≥" if self.target.is_minimum else "≤", "" if self.beside else f" {self.unit}"
            cells[4:] = (
                f"{sign} {bound:,g}{unit}: {'met' if self.target.meets(bound, self.judged) else 'missed'}"
                for bound in self.target
            )
        return f"| {' | '.join(cells)} |"


def rounded(value: float, figures: int = 3) -> str:
    """To significant figures, without an exponent."""
    places = figures - 1 - math.floor(math.log10(abs(value) or 1))
    return f"{round(value, places):,.{max(0, places)}f}"


def hardware() -> str:
    from pipeline.core import scheduler

    cpus = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    core = "not compiled" if scheduler.__file__.endswith(".py") else "compiled"
    return (
        f"allotter {RELEASE}, core {core}, on {platform.python_implementation()} {platform.python_version()}, "
        f"{platform.system()}, {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB. Load average at the start: {os.getloadavg()[0]:.1f}."
    )
