"""The fit check: whether quota, limits and nodes can hold a workload now, without evicting anyone.

Each verdict carries its evidence. Admission acts on the evidence, queueing hints are derived from it, and
`pending`, status, metrics and `explain` turn it into reasons, so they cannot disagree.
"""

from typing import Final, NamedTuple

from pipeline.core.admission.plans import FlavorOption, Plan, amounts_of
from pipeline.core.model.accounts import Account
from pipeline.core.model.nodes import Node
from pipeline.core.model.queues import Queue
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.windows import Window
from pipeline.core.model.workloads import Workload
from pipeline.core.placement.feasible import FeasibleNodes
from pipeline.core.placement.filters import NodeFilter
from pipeline.core.placement.gangs import GangMember, can_place
from pipeline.core.quota.limits import RUNNING
from pipeline.core.quota.user_shares import user_share
from topics.limits import MAX_SHORTAGES
from topics.reasons import Reason, reason

_NOBODY: Final = "(none)"


class QuotaShortfall(NamedTuple):
    account: Account
    amount: int

    def as_limit(self) -> Reason:
        """The reason, for an account of `limits`, `user_limits` or `max_running`."""
        account = self.account
        facts = {"queue": account.queue, "used": account.used, "limit": account.ceiling}
        if account.key == RUNNING:
            return reason("running-limit", **facts)
        code = "queue-limit" if account.user is None else "user-limit"
        user = _NOBODY if account.user == "" else account.user
        return reason(code, user=user, resource=account.key[1], requested=self.amount, **facts)

    def as_quota(self, pod_set: PodSetInfo) -> Reason:
        """The reason, for an account of the quota tree."""
        account, amount = self.account, self.amount
        facts = {
            "pod_set": pod_set.name,
            "flavor": account.key[0],
            "resource": account.key[1],
            "requested": amount,
        }
        exceeded, potential = account.first_exceeded(amount), account.potential()
        if exceeded is None or amount > potential:
            return reason("exceeds-quota", queue=account.queue, limit=potential, **facts)
        full, available = exceeded[0], max(0, account.available())
        facts |= {"queue": full.queue, "used": full.used, "limit": full.ceiling}
        return reason("insufficient-quota", available=available, missing=amount - available, **facts)


class QuotaVerdict:
    def __init__(self, level: int, shortfalls: list[QuotaShortfall]) -> None:
        self.level = level  # the highest borrow level among the amounts that fit
        self.shortfalls = shortfalls


def check_quota(amounts: dict[Account, int]) -> QuotaVerdict:
    level, shortfalls = 0, []
    for account, amount in amounts.items():
        if amount > account.available():
            shortfalls.append(QuotaShortfall(account, amount))
        elif account.used + amount > account.quota:
            level = max(level, account.lending_ancestor(amount).height)
    return QuotaVerdict(level, shortfalls)


def borrow_level(amounts: dict[Account, int]) -> int | None:
    """`check_quota` without the evidence, which is most of its cost. None if anything is short."""
    level = 0
    for account, amount in amounts.items():
        if account.first_exceeded(amount) is not None:
            return None
        if account.used + amount > account.quota:
            level = max(level, account.lending_ancestor(amount).height)
    return level


def check_limits(plan: Plan, counts: list[int]) -> list[QuotaShortfall]:
    return check_quota(plan.limit_amounts(counts)).shortfalls if plan.queue.limited else []


class ShareExcess(NamedTuple):
    """The user holds more than their part of the queue, under `user_share`."""

    account: Account
    requested: int
    limit: int

    def reason(self) -> Reason:
        own, numbers = (
            self.account,
            {"requested": self.requested, "used": self.account.used, "limit": self.limit},
        )
        flavor, resource = own.key
        return reason(
            "user-limit", queue=own.queue, user=own.user or _NOBODY, flavor=flavor, resource=resource, **numbers
        )


def check_user_share(queue: Queue, option: FlavorOption) -> list[ShareExcess]:
    return [
        ShareExcess(own, each * option.pod_set.min_count, limit)
        for own, each in option.shares
        if own.used and own.used > (limit := user_share(queue, own))
    ]


class RoomShortfall(NamedTuple):
    """`room` of the pod set's tasks fit. If that is enough, then its constraints are at fault."""

    pod_set: PodSetInfo
    feasible: FeasibleNodes
    room: int

    def reasons(self, workload: Workload, plan: Plan, flavor: str | None) -> list[Reason]:
        found = self._on_open_nodes(workload, plan, flavor)
        window = self._window(plan)
        if window is None:
            return found
        return [window.reason(), *[each for each in found if each.code != "no-matching-node"]]

    def _window(self, plan: Plan) -> Window | None:
        """The first that closes a node which would otherwise suit it."""
        if plan.closed is None:
            return None
        unclosed = NodeFilter(self.pod_set, self.feasible.filter.flavors)
        for window in plan.closed.windows:
            nodes = plan.context.cluster.with_label(*window.labels[0]) if window.labels else {}
            if any(node.schedulable and window.covers(node) and unclosed.accepts(node) for node in nodes):
                return window
        return plan.closed.of_all_nodes

    def _on_open_nodes(self, workload: Workload, plan: Plan, flavor: str | None) -> list[Reason]:
        pod_set, room = self.pod_set, self.room
        facts: dict[str, object] = {"pod_set": pod_set.name, "flavor": flavor}
        if room >= pod_set.min_count:
            rules = [f"{rule.kind} {rule.label or 'node'}" for rule in pod_set.constraints if rule.hard]
            rules += [f"avoid {name}" for name in workload.avoided_nodes()]
            return [reason("constraint", detail=", ".join(rules), **facts)]
        index = plan.context.cluster.index(self.feasible.filter)
        facts["nodes"] = len(index.members)
        if not index.members:
            return [reason("no-matching-node", **facts)]
        short = [
            reason(
                "insufficient-room",
                resource=name,
                requested=amount,
                available=most,
                missing=amount - most,
                **facts,
            )
            for name, amount in pod_set.request.items()
            if not room and (most := index.most_free(name)) < amount
        ]
        count = pod_set.min_count
        return short or [reason("no-room", requested=count, available=room, missing=count - room, **facts)]


def check_room(
    workload: Workload, plan: Plan, pod_set: PodSetInfo, options: tuple[FlavorOption, ...]
) -> RoomShortfall | None:
    """For one pod set alone, at its smallest size."""
    if not plan.context.placement.binds_nodes:
        return None
    feasible, avoid = plan.feasible_nodes(pod_set, options), workload.avoided_nodes()
    room = feasible.value(pod_set.min_count)
    if room >= pod_set.min_count:
        if not avoid and not any(rule.hard for rule in pod_set.constraints):
            return None
        member = GangMember(pod_set, feasible, pod_set.min_count, workload.spec_of(pod_set))
        if can_place(plan.context.cluster, member, (lambda node: node.name in avoid) if avoid else None):
            return None
    return RoomShortfall(pod_set, feasible, room)


def check_node(workload: Workload, node: Node, filters: list[NodeFilter]) -> tuple[str, str] | None:
    """A code and a detail for what keeps one task off a node under all of `filters`, or None if it fits."""
    refusals = [found for each in filters if (found := each.refusal(node))]
    if len(refusals) == len(filters):
        return next((found for found in refusals if found[0] in ("tainted", "window")), refusals[0])
    if not node.schedulable:
        return ("blacklisted", "") if node.state == "ready" else ("not-ready", node.state)
    if node.name in workload.avoided_nodes():
        return "avoided", ""
    return None if node.fits(filters[0].pod_set) else ("full", "")


def shortages(workload: Workload, plan: Plan) -> list[Reason]:
    """At the smallest size: each limit in the way, and why each flavor fails the first stuck pod set."""
    counts = plan.shape.min_counts
    reasons = [shortfall.as_limit() for shortfall in check_limits(plan, counts)]
    chosen: list[FlavorOption] = []
    for pod_set in plan.shape.pod_sets:
        choices = [choice for choice in plan.choices if choice.pod_set is pod_set]
        refused: list[Reason] = []
        for choice in choices:
            against = list(choice.refusals)
            for option in choice.options:
                if not (found := _against(workload, plan, option, chosen)):
                    chosen.append(option)
                    break
                against += found
            else:
                refused += against
        if not choices and pod_set.count and (lacking := check_room(workload, plan, pod_set, ())):
            refused += lacking.reasons(workload, plan, None)
        if refused:
            reasons += dict.fromkeys(refused)
            break
    return reasons[:MAX_SHORTAGES]


def _against(workload: Workload, plan: Plan, option: FlavorOption, chosen: list[FlavorOption]) -> list[Reason]:
    pod_set = option.pod_set
    verdict = check_quota(option.amounts(pod_set.min_count, amounts_of(chosen, plan.shape.min_counts)))
    reasons = [shortfall.as_quota(pod_set) for shortfall in verdict.shortfalls]
    reasons += [excess.reason() for excess in check_user_share(plan.queue, option)]
    if reasons:
        return reasons
    lacking = check_room(
        workload, plan, pod_set, (*(each for each in chosen if each.pod_set is pod_set), option)
    )
    return lacking.reasons(workload, plan, option.name or None) if lacking else []
