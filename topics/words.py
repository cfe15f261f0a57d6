"""Wording that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Final

_MOST_COMPARED: Final = 500  # comparing spellings is slow, and there may be thousands of queues


def counted(count: int, one: str, many: str = "") -> str:
    """`many` is for words that do not just gain an s, such as "job has" and "jobs have"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(words: Iterable[str], most: int = 8) -> str:
    """A list short enough to read."""
    listed = list(words)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def suggest(word: str, known: Iterable[str], otherwise: str, cutoff: float = 0.7) -> str:
    spellings = {each.lower(): each for each in islice(known, _MOST_COMPARED)}
    close = get_close_matches(word[:80].lower(), spellings, n=1, cutoff=cutoff)
    return f"did you mean {spellings[close[0]]}?" if close else otherwise
