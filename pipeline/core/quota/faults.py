"""What is wrong with a configuration, in words that lead to the mend."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Final

# Without these, thousands of faults among thousands of queues would take minutes.
_MOST_COMPARED: Final = 500
_MOST_SUGGESTIONS: Final = 50


@dataclass(frozen=True, slots=True)
class Fault:
    problem: str
    mend: str
    queue: str | None = None
    flavor: str | None = None

    def __str__(self) -> str:
        places = (("queue", self.queue), ("flavor", self.flavor))
        where = ", ".join(f"{kind} {name}" for kind, name in places if name is not None)
        return f"{where}{': ' if where else ''}{self.problem}; {self.mend}"


def suggest(word: str, known: Iterable[str], otherwise: str, cutoff: float = 0.7) -> str:
    spellings = {each.lower(): each for each in islice(known, _MOST_COMPARED)}
    close = get_close_matches(word[:80].lower(), spellings, n=1, cutoff=cutoff)
    return f"did you mean {spellings[close[0]]}?" if close else otherwise


class Speller:
    """Suggests for the first misspellings of one configuration."""

    def __init__(self) -> None:
        self._left = _MOST_SUGGESTIONS

    def suggest(self, word: str, known: Iterable[str], otherwise: str, cutoff: float = 0.7) -> str:
        self._left -= 1
        return otherwise if self._left < 0 else suggest(word, known, otherwise, cutoff)


def some(words: Iterable[str], most: int = 8) -> str:
    """A list short enough to read."""
    listed = list(words)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
