"""Figures in few characters."""

from collections.abc import Iterable
from typing import Final

from topics.quantities import Number, format_amount, format_number, is_bytes
from topics.reasons import Reason

NOTHING: Final = "-"
_UNITS: Final = (("d", 86_400, 2), ("h", 3600, 1.5), ("m", 60, 1.5))  # each from this many of it


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size, least in _UNITS if seconds >= size * least), ("s", 1))
    return f"{_short(seconds / size)}{unit}"


def amount(resource: str, number: Number) -> str:
    return format_number(resource, number) if is_bytes(resource) else _short(number)


def amounts(numbers: dict[str, Number]) -> str:
    return ", ".join(f"{format_number(resource, number)} {resource}" for resource, number in numbers.items())


def quantity(resource: str, units: int) -> str:
    """`1.5Gi memory`, from the thousandths or bytes in which amounts are held."""
    return f"{format_amount(resource, units)} {resource}"


def percent(ratio: float | None) -> str:
    return NOTHING if ratio is None else f"{ratio:.{1 if 0.0005 <= ratio < 0.01 else 0}%}"


def counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items())


def because(reasons: Iterable[Reason]) -> str:
    return "; ".join(reason.message for reason in reasons)


def moment(time: str) -> str:
    """An output time to the minute."""
    return time[:16].replace("T", " ")


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{round(number, 1 if number >= 1 else 2):g}"
