"""Names, labels, taints and affinity, as Kubernetes spells them."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from topics.limits import MAX_LABELS, MAX_NAME_LENGTH

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Labels: TypeAlias = Annotated[dict[Name, str], Meta(max_length=MAX_LABELS)]


class Taint(Struct, frozen=True, omit_defaults=True):
    """Keeps off every task that does not tolerate it, unless the effect is PreferNoSchedule."""

    key: Name
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class Toleration(Struct, frozen=True, omit_defaults=True):
    """An empty key or effect matches any."""

    key: str = ""
    operator: Literal["Equal", "Exists", "Lt", "Gt", ""] = "Equal"
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute", ""] = ""


class Requirement(Struct, frozen=True, omit_defaults=True):
    """One condition on a node's labels."""

    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


Taints: TypeAlias = Annotated[tuple[Taint, ...], Meta(max_length=MAX_LABELS)]
Tolerations: TypeAlias = Annotated[tuple[Toleration, ...], Meta(max_length=MAX_LABELS)]
Affinity: TypeAlias = Annotated[tuple[tuple[Requirement, ...], ...], Meta(max_length=MAX_LABELS)]
"""Terms, any of which may hold. A term holds when all of its requirements do."""
