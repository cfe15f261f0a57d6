"""Dividing one guarantee among its claimants: amounts first, then percentages, then weights."""

from collections.abc import Mapping
from fractions import Fraction
from math import floor

from pipeline.core.quota.terms import Term


def divide_exactly(whole: int, claims: Mapping[str, Term], *, binding: bool) -> dict[str, int]:
    """Percentages are of the whole. If that is `binding`, claims past it shrink in proportion."""
    granted: dict[str, int] = {}
    left = whole
    for kind in ("amount", "percent"):
        wanted = {name: claims[name].of(whole) for name in sorted(claims) if claims[name].kind == kind}
        parts = _round(_scale(wanted, left) if binding and sum(wanted.values()) > left else wanted)
        left = max(0, left - sum(parts.values()))
        granted |= parts
    weights = {name: claims[name].value for name in sorted(claims) if claims[name].kind == "weight"}
    return granted | _round(_scale(weights, left))


def divide_in_turn(whole: int, claims: Mapping[str, Term], caps: Mapping[str, int]) -> dict[str, int]:
    """Each kind of claim shares what the kind before left. Each queue is cut to its cap and to what remains."""
    granted: dict[str, int] = {}
    left = whole
    for kind in ("amount", "percent", "weight"):
        wanted = {name: term.of(left) for name, term in claims.items() if term.kind == kind}
        if kind == "weight" or (kind == "amount" and sum(wanted.values()) > left):
            wanted = _scale(wanted, left)
        for name, part in _round(wanted).items():
            granted[name] = min(part, caps.get(name, part), left)
            left -= granted[name]
    return granted


def _scale(parts: Mapping[str, int | Fraction], total: int) -> dict[str, int | Fraction]:
    before = sum(parts.values())
    return {name: Fraction(part * total, before) if before else 0 for name, part in parts.items()}


def _round(parts: Mapping[str, int | Fraction]) -> dict[str, int]:
    """Rounds the running total, so that three thirds of 8 GPUs still make 8."""
    rounded = {}
    exact: int | Fraction = 0
    given = 0
    for name, part in parts.items():
        exact += part
        rounded[name] = floor(exact) - given
        given += rounded[name]
    return rounded
