"""A queue's quota once percentages, weights and sums are worked out."""

from msgspec import Struct


class Bounds(Struct, frozen=True, gc=False):
    """In held units."""

    guaranteed: int
    """The total for the subtree. Never less than the sum of the children's."""
    borrow: int | None = None
    """How far past `guaranteed` the subtree may go. None is no limit, except at the top, where it is 0."""
    lend: int | None = None
    """How much of the guarantee others may use. None is all of it."""
