"""A workload that looks for victims, and the answer that it gets."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Final, TypeAlias

from pipeline.core.context import Context
from pipeline.core.model.accounts import Account, FlavorResource
from pipeline.core.model.queues import Queue
from pipeline.core.model.workloads import Run, Workload
from pipeline.core.placement.budget import Budget
from pipeline.core.placement.gangs import Bindings, ExcludedNodes, GangMember, place
from pipeline.core.preemption.simulation import Simulation

ANY_PRIORITY: Final = 1 << 64
_PLACEMENTS: Final = 8  # times `placement_steps`, for all the placing of one search

_RUN: Final = itemgetter(-1)

Restart: TypeAlias = Callable[[Run, Simulation], bool]
"""Books an evicted run again in the simulation, and returns whether there was room for all of it."""


class Eviction:
    def __init__(self, victims: dict[Run, str], bindings: Bindings, level: int) -> None:
        # A victim may be only `Run.part` of an elastic run.
        self.victims = victims  # with the code of each reason; empty if stopping tasks leave enough room
        self.bindings = bindings
        self.level = level  # the preemptor's borrow level once they are gone


class Preemptor:
    """`amounts` and `limits` are what it would be charged, and `gang` is empty if it needs no nodes."""

    def __init__(
        self,
        context: Context,
        workload: Workload,
        amounts: dict[Account, int],
        limits: dict[Account, int],
        gang: list[GangMember],
        excluded: ExcludedNodes,
        restart: Restart,
    ) -> None:
        self.context = context
        self.workload = workload
        self.queue = workload.queue
        self.policy = self.queue.settings.preemption
        self.amounts = amounts
        self.limits = limits
        self.gang = gang
        self.excluded = excluded
        self.restart = restart
        self.simulation = Simulation(context.cluster)
        self.steps = 0  # how much the search has looked at
        self.placing = Budget(context.cluster.allowance(_PLACEMENTS))
        self.gave_up = False  # it has left out victims for now, so time alone may change the answer
        self.is_patient = True  # False asks what it would find without `preemption.patience`
        self.requested = [account.key for account in amounts]
        self.contested = [account.key for account, amount in amounts.items() if amount > account.available()]
        self.full_limits = [account for account, amount in limits.items() if amount > account.available()]
        self.reclaims = self.policy.reclaim != "never" and self.queue.parent is not None
        # Without a guarantee there is nothing to reclaim, so only priority or a fair share gives a right.
        anyone = self.policy.reclaim == "any" and (bool(self.queue.quotas) or context.config.fair_sharing)
        self.highest_reclaimed = ANY_PRIORITY if anyone else workload.priority - 1

    def charge(self) -> None:
        """From here on the accounts include the preemptor, so a negative `available` is what it lacks."""
        self.simulation.charge(self.amounts)
        self.simulation.charge(self.limits)

    def place(self, gang: list[GangMember]) -> Bindings | None:
        cluster = self.context.cluster
        before = cluster.steps
        bindings = place(cluster, gang, self.excluded)
        self.steps += sum([member.count for member in gang])
        # Even a count of the room looks at every node that the victims have left.
        left = min(len(self.simulation.evicted), len(cluster.nodes))
        self.placing.spend(max(cluster.steps - before, left // 4))
        return bindings

    def missing_quota(self, strict: bool) -> int:
        """0 if it has its quota. With `strict` it may not borrow. The sum is only good for seeing progress."""
        missing = 0
        for account in self.amounts:
            missing += max(0, -account.available(), account.used - account.quota if strict else 0)
        for account in self.full_limits:
            missing += max(0, -account.available())
        return missing

    def eviction(self, victims: dict[Run, str], bindings: Bindings) -> Eviction:
        """Call this while the victims are evicted in the simulation."""
        for account, amount in self.amounts.items():
            account.charge(-amount)
        level = max(
            [account.lending_ancestor(amount).height for account, amount in self.amounts.items()] or [0]
        )
        for account, amount in self.amounts.items():
            account.charge(amount)
        return Eviction(victims, bindings, level)

    def outranks_in_queue(self, victim: Workload) -> bool:
        """Whether `within_queue` lets it evict this workload of its own queue."""
        own, rule = self.workload, self.policy.within_queue
        if victim.priority == own.priority:
            return rule == "lower-or-newer-equal-priority" and victim.rank() > own.rank()
        return rule != "never" and victim.priority < own.priority

    def is_unprotected(self, run: Run) -> bool:
        queue = run.workload.queue
        if not run.workload.evictable:
            return False
        return not queue.min_runtime or run.started + queue.min_runtime <= self.context.now()

    def runs_of(self, queue: Queue, highest: int) -> Iterator[Run]:
        """Up to a priority, the lowest and then the latest start first."""
        return map(_RUN, self._entries(queue, highest))

    def runs_of_all(self, highest: dict[Queue, int]) -> Iterator[Run]:
        """The same for several queues, merged."""
        return map(_RUN, merge(*[self._entries(queue, highest[queue]) for queue in highest], reverse=True))

    def _entries(self, queue: Queue, highest: int) -> Iterator[tuple[int, int, int, Run]]:
        victims = self.context.runs.victims[queue]
        return islice(reversed(victims), len(victims) - bisect_left(victims, (-highest,)))

    def entitled_below(self, amounts: dict[Account, int]) -> list[Queue]:
        """The ancestors beneath which some level of its own path has quota for all of `amounts`.

        Call this before `charge`.
        """
        for depth in range(len(self.queue.path) - 1):
            if all(account.used + amount <= account.quota for account, amount in amounts.items()):
                return self.queue.path[depth + 1 :]
            amounts = {
                account.parent: max(0, amount - account.local_available())
                for account, amount in amounts.items()
                if account.parent is not None
            }
        return []

    def branch_of(self, rival: Queue) -> list[Queue]:
        """The rival and its ancestors below the one that it shares with the preemptor."""
        return [queue for queue in rival.path if queue not in self.queue.path]

    def side_against(self, branch: Queue) -> Queue:
        """The preemptor's queue or ancestor that is a sibling of `branch`."""
        return self.queue.path[-len(branch.path)]


VictimSearch: TypeAlias = Callable[[Preemptor], Eviction | None]


def eviction_order(run: Run) -> tuple[int, int, int]:
    return run.workload.priority, -run.started, -run.attempt


def highest_own_victim(workload: Workload) -> int:
    """The priority up to which it may evict in its own queue."""
    rule = workload.queue.settings.preemption.within_queue
    return -ANY_PRIORITY if rule == "never" else workload.priority - (rule == "lower-priority")


def has_own_candidates(context: Context, workload: Workload) -> bool:
    """Whether its own queue runs anything of low enough priority. `min_runtime` and arrival are not checked."""
    victims = context.runs.victims[workload.queue]
    return bool(victims) and -victims[-1][0] <= highest_own_victim(workload)


def holds(run: Run, resources: Collection[FlavorResource]) -> bool:
    for index, charges in enumerate(run.charges):
        for account, _ in charges if run.live[index] else ():
            if account.key in resources:
                return True
    return False


def borrows(queue: Queue, resources: Iterable[FlavorResource]) -> bool:
    for resource in resources:
        account = queue.accounts.get(resource)
        if account is not None and account.used > account.quota:
            return True
    return False
