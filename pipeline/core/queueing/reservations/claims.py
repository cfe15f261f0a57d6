"""What a head would be given: one flavor for each choice, the quota that follows, and its tasks' nodes."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Final, TypeAlias

from pipeline.core.admission.fit import check_quota
from pipeline.core.admission.plans import FlavorOption, Plan, amounts_of
from pipeline.core.model.accounts import NO_FLAVOR, Account
from pipeline.core.model.rows import HeldNodes
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.workloads import Workload
from pipeline.core.placement.gangs import GangMember

_COMBINATIONS: Final = 64

Needs: TypeAlias = list[tuple[PodSetInfo, int]]
"""How many tasks of each pod set go on one node."""


class Claim:
    """It is for the head's smallest size, since that is when the head starts."""

    def __init__(self, head: Workload, plan: Plan, options: tuple[FlavorOption, ...]) -> None:
        self.head = head
        self.plan = plan
        self.assignment = plan.assignment(options)
        counts = plan.shape.min_counts
        self.quota = {a: amount for a, amount in amounts_of(options, counts).items() if a.key[0] != NO_FLAVOR}
        self.amounts: dict[Account, int] = self.quota | plan.limit_amounts(counts)
        self.nodes: dict[str, Needs] = {}
        self.checked_in = -1  # the layout in which those nodes were last found to suit the head

    def gang(self) -> list[GangMember]:
        """Empty where tasks are not bound to nodes."""
        plan = self.plan
        return [
            GangMember(
                each,
                plan.feasible_nodes(each, self.assignment.by_pod_set[each.index]),
                each.min_count,
                self.head.spec_of(each),
            )
            for each in (plan.shape.pod_sets if plan.context.placement.binds_nodes else [])
            if each.count
        ]

    def hold(self, nodes: HeldNodes) -> None:
        pod_sets = self.plan.shape.pod_sets
        for name, index, tasks in nodes:
            if index < len(pod_sets):
                self.nodes.setdefault(name, []).append((pod_sets[index], tasks))

    def held_nodes(self) -> HeldNodes:
        return tuple(
            sorted([(name, each.index, tasks) for name, needs in self.nodes.items() for each, tasks in needs])
        )

    def is_within_guarantee(self) -> bool:
        return all(account.used + amount <= account.quota for account, amount in self.quota.items())

    def seems_free(self) -> bool:
        """Whether there is quota now, and room for each pod set alone."""
        if check_quota(self.amounts).shortfalls:
            return False
        return all(member.feasible.value(member.count) >= member.count for member in self.gang())

    def could_have_quota(self) -> bool:
        """Whether quotas and limits would allow it if nothing ran."""
        return all(amount <= account.potential() for account, amount in self.amounts.items())


def possible_claims(head: Workload, plan: Plan) -> Iterator[Claim]:
    """In order of preference, and without nodes."""
    for options in islice(product(*[choice.options for choice in plan.choices]), _COMBINATIONS):
        yield Claim(head, plan, options)


def stored_claim(
    head: Workload, plan: Plan, flavors: tuple[dict[str, str], ...], nodes: HeldNodes
) -> Claim | None:
    """None if the configuration no longer offers those flavors."""
    if len(flavors) != len(plan.shape.pod_sets):
        return None
    options = []
    for choice in plan.choices:
        chosen = flavors[choice.pod_set.index]
        for option in choice.options:
            if all(chosen.get(account.key[1], NO_FLAVOR) == option.name for account, _ in option.charges):
                options.append(option)
                break
        else:
            return None
    claim = Claim(head, plan, tuple(options))
    claim.hold(nodes if plan.context.placement.binds_nodes else ())
    return claim
