"""YARN's capacity-scheduler.xml, and what the other YARN formats share."""

from typing import Final

from pipeline.formats import yarn as configuration
from pipeline.importers.text import TextFile
from pipeline.importers.trace import Trace
from topics.errors import InputError
from topics.quantities import Quantity

MASTER_PRIORITY: Final = 0
PRIORITIES: Final = {"map": 20, "reduce": 10}
"""As YARN numbers them."""
_NAMES: Final = {"vcores": "cpu", "yarn.io/gpu": "gpu"}


def read(files: list[TextFile], trace: Trace) -> None:
    for file in take_configuration(files, trace):
        raise InputError(f"{file.name}: this is not XML; `import sls` reads traces, and `import yarn-log` logs")


def take_configuration(files: list[TextFile], trace: Trace) -> list[TextFile]:
    """Gives back the files that are not XML."""
    settings = [file for file in files if file.first_character() == "<"]
    if len(settings) > 1:
        raise InputError(f"{settings[0].name} and {settings[1].name} are each a whole configuration; give one")
    for file in settings:
        trace.configure(configuration.translate(file.raw(), file.name))
        trace.tally(file, "configurations").take(1, lambda: None)
    return [file for file in files if file not in settings]


def our_priority(yarn_priority: int, trace: Trace) -> int:
    trace.assume("YARN serves smaller priorities first and allotter larger ones, so each is negated")
    return -yarn_priority


def our_resources(amounts: dict[str, float]) -> dict[str, Quantity]:
    """YARN gives memory in MiB."""
    return dict(
        ("memory", f"{amount}Mi")
        if name in ("memory", "memory-mb")
        else (_NAMES.get(name.lower(), name), amount)
        for name, amount in amounts.items()
        if amount
    )
