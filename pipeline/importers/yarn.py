"""YARN's capacity-scheduler.xml, and what the other YARN formats share."""

from typing import Final

from pipeline.formats import yarn as configuration
from pipeline.formats.yarn.capacities import RESOURCE_NAMES
from pipeline.importers.text import BEGINNING, TextFile
from pipeline.importers.trace import Trace
from topics.errors import InputError
from topics.quantities import Quantity

MASTER_PRIORITY: Final = 0
PRIORITIES: Final = {"map": 20, "reduce": 10}
"""As YARN numbers them."""


def read(files: list[TextFile], trace: Trace) -> None:
    for file in take_configuration(files, trace):
        raise InputError(f"{file.name}: this is not XML; `import sls` reads traces, and `import yarn-log` logs")


def take_configuration(files: list[TextFile], trace: Trace) -> list[TextFile]:
    """Gives back the files that are not XML."""
    settings = [file for file in files if configuration.is_xml(file.raw(BEGINNING))]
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
    ours = {RESOURCE_NAMES.get(name.lower(), name): amount for name, amount in amounts.items() if amount}
    return {name: f"{amount}Mi" if name == "memory" else amount for name, amount in ours.items()}
