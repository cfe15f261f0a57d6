"""The parts that a fix is made of, and the events and words for a set of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from msgspec.structs import replace

from pipeline.explain.moment import Moment
from topics.events import ConfigChanged, Event
from topics.times import format_time
from topics.words import some


class Draft:
    """The events of a fix while they are being gathered."""

    def __init__(self, moment: Moment) -> None:
        self.config = moment.scheduler.config
        self.events: list[Event] = []
        self._moment = moment
        self._numbers = count(1)

    def new_name(self, kind: str) -> str:
        """For a node or container that the pool has never heard of."""
        pool = self._moment.scheduler.state
        return next(
            name
            for name in (f"new-{kind}-{number}" for number in self._numbers)
            if name not in pool.cluster.nodes
            and pool.matcher.node_of(name) is None
            and f"released/{name}" not in pool.tombstones.entries
        )


@dataclass(frozen=True)
class Change:
    """Changes with equal keys are the same change, whose sizes add up."""

    key: tuple[object, ...]
    words: Callable[[int], str] = field(compare=False)
    apply: Callable[[Draft, int], object] = field(compare=False)
    step: int = field(default=0, compare=False)
    """What its size is counted in, or 0 if it is simply made or not."""
    subject: str | None = field(default=None, compare=False)
    """Follows the words, in one list with the subjects of other changes that have the same words."""


Changes: TypeAlias = Mapping[Change, int]
"""Each with its size."""


def sending(words: str, subject: str | None, event: Event) -> Change:
    return Change(
        (words, subject), lambda _: words, lambda draft, _: draft.events.append(event), subject=subject
    )


def events_of(moment: Moment, changes: Changes) -> list[Event]:
    draft = Draft(moment)
    for change, size in changes.items():
        change.apply(draft, size)
    if draft.config is not moment.scheduler.config:
        draft.events.insert(0, ConfigChanged(config=draft.config))
    return [replace(event, time=format_time(moment.time), pool=moment.scheduler.pool) for event in draft.events]


def describe(changes: Changes) -> str:
    subjects: dict[str, list[str]] = {}
    for change, size in changes.items():
        subjects.setdefault(change.words(size), []).extend(filter(None, [change.subject]))
    return _and(f"{words} {some(names)}" if names else words for words, names in subjects.items())


def _and(phrases: Iterable[str]) -> str:
    *first, last = phrases
    return f"{'; '.join(first)}; and {last}" if first else last
