"""Who may be evicted for one preemptor. These are Kueue's rules, applied to room on nodes and limits too.

Work of another queue may be taken only while that queue borrows. So a set of victims is allowed if there is
some order in which each is still borrowed when its turn comes.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Final, NamedTuple

from pipeline.core.model.accounts import NO_FLAVOR, FlavorResource
from pipeline.core.model.queues import Queue
from pipeline.core.model.workloads import Run
from pipeline.core.placement.budget import Budget
from pipeline.core.preemption.patience import doublings_of
from pipeline.core.preemption.preemptor import ANY_PRIORITY, Preemptor, borrows, holds
from pipeline.core.quota.limits import RUNNING
from pipeline.core.quota.shares import Share, borrows_anything, share, with_margin

MOVED: Final = "moved"
_FEW_VICTIMS: Final = 64  # up to this many, their order is searched exactly
_ROUNDS_OF_MOVES: Final = 16  # of more, one part in so many is taken to move before the rest are tried again


class Right(NamedTuple):
    """To evict a rival's work up to a priority, while the rival borrows one of `resources`."""

    resources: list[FlavorResource]
    highest: int
    reason: str
    for_room: bool
    """It applies to work on the preemptor's nodes. Otherwise the work must hold one of `resources`."""
    above: Share | None = None
    """The rival's share must also be above this."""


def is_at_guarantee(queue: Queue, resources: list[FlavorResource]) -> bool:
    return any(queue.accounts[each].used >= queue.accounts[each].quota for each in resources)


def highest_while_borrowing(preemptor: Preemptor) -> int:
    policy = preemptor.policy
    if policy.while_borrowing != "lower-priority":
        return -ANY_PRIORITY
    most = ANY_PRIORITY if policy.max_victim_priority is None else policy.max_victim_priority
    return min(most, preemptor.workload.priority - 1)


class Rights:
    """Make it before the preemptor is charged, and call `begin` afterwards."""

    def __init__(self, preemptor: Preemptor) -> None:
        self._preemptor = preemptor
        self._is_fair = preemptor.context.config.fair_sharing
        self.strict = False  # it may reclaim from every borrower, but must end up within its own quota
        self.lacks_room = False
        self._known: dict[Queue, list[Right]] = {}
        self._below: dict[Queue | None, list[Right]] = {}  # by the ancestor that a rival shares with it
        self._branches: dict[Queue, list[Queue]] = {}
        self._shares: dict[Queue, Share] = {}  # to be exceeded: along its own path, with the preemptor started
        self._entitled: list[Queue] = []
        self._entitled_in: dict[FlavorResource, list[Queue]] = {}
        self._borrowed: list[FlavorResource] = []
        self._short = list(preemptor.contested)
        self._reordering = Budget(preemptor.context.cluster.allowance(1))  # for trying victims in other orders
        if preemptor.reclaims:
            self._find_entitlements()

    def _find_entitlements(self) -> None:
        preemptor = self._preemptor
        amounts = preemptor.amounts
        self._borrowed = [each.key for each, amount in amounts.items() if each.used + amount > each.quota]
        if not self._is_fair:
            self._entitled = preemptor.entitled_below(amounts)
        elif preemptor.queue.quotas and not self._borrowed:
            self._entitled = preemptor.queue.path[1:]
        if preemptor.policy.while_borrowing == "entitled" and preemptor.queue.quotas:
            self._entitled_in = {a.key: preemptor.entitled_below({a: amount}) for a, amount in amounts.items()}
        # A full limit of an ancestor is freed by the same rule as that ancestor's quota would be.
        for limit in preemptor.full_limits:
            if limit.queue != preemptor.queue.name:
                limited = [key for key in preemptor.requested if limit.key in (RUNNING, (NO_FLAVOR, key[1]))]
                self._short += [key for key in limited or preemptor.requested if key not in self._short]

    def may_give_up_borrowing(self) -> bool:
        """Whether it may evict its own queue's work in order to reclaim. Call this before the charge."""
        preemptor = self._preemptor
        if self._is_fair or not self._borrowed:
            return False
        scarce = self._short or self._borrowed
        return preemptor.policy.while_borrowing == "lower-priority" or not is_at_guarantee(
            preemptor.queue, scarce
        )

    def begin(self, lacks_room: bool, strict: bool) -> None:
        self.lacks_room, self.strict, self._known, self._below = lacks_room, strict, {}, {}
        if self._is_fair and self._preemptor.reclaims and not self._shares:
            self._find_shares()

    def _find_shares(self) -> None:
        preemptor, context = self._preemptor, self._preemptor.context
        self._shares = {level: share(level, context.tree.size) for level in preemptor.queue.path[:-1]}
        margin = context.config.search.fair_share_margin
        if margin and any(self._shares.values()) and (halvings := doublings_of(preemptor)) is not None:
            self._shares = {level: with_margin(own, margin, halvings) for level, own in self._shares.items()}
            preemptor.gave_up = True

    def rivals(self) -> Iterator[Queue]:
        """Other queues against which it may have a right. Nearer ones come first, and then higher shares."""
        preemptor = self._preemptor
        path = preemptor.queue.path if preemptor.reclaims else []
        for own, parent in pairwise(path):
            is_entitled = self.strict or parent in self._entitled or self._owns_what_is_short()
            is_entitled = is_entitled or any(parent in above for above in self._entitled_in.values())
            if not (is_entitled or self._is_fair or preemptor.policy.while_borrowing == "lower-priority"):
                continue
            for theirs, _, branch in reversed(preemptor.context.tree.ranking.children(parent)):
                if self._is_fair and not is_entitled and theirs <= self._shares[own]:
                    break
                if branch is not own:
                    yield from branch.leaves

    def _owns_what_is_short(self) -> bool:
        """Under fair sharing, a guarantee in just the resources that are short of quota gives the right."""
        if not self._is_fair or not self._short or not self._preemptor.queue.quotas:
            return False
        return not any(resource in self._borrowed for resource in self._short)

    def against(self, rival: Queue) -> list[Right]:
        """Those that hold before any eviction. `Candidates` asks for each rival before evicting its work."""
        rights = self._known.get(rival)
        if rights is None:
            rights = self._known[rival] = []
            preemptor = self._preemptor
            if preemptor.reclaims and rival.path[-1] is preemptor.queue.path[-1] and not rival.on_hold:
                branch = self._branches[rival] = preemptor.branch_of(rival)
                if branch:
                    ancestor = branch[-1].parent
                    if ancestor not in self._below:
                        self._below[ancestor] = self._granted(branch[-1])
                    rights += self._below[ancestor]
        return rights

    def _granted(self, branch: Queue) -> list[Right]:
        preemptor = self._preemptor
        highest, is_entitled = preemptor.highest_reclaimed, self.strict or branch.parent in self._entitled
        reclaimed = "reclaimed" if preemptor.queue.quotas else "priority"
        needs = [(preemptor.requested, True)] if self.lacks_room else []
        needs += [(self._short, False)] if self._short or preemptor.full_limits else []
        rights = []
        for resources, for_room in needs:
            if is_entitled or (not for_room and self._owns_what_is_short()):
                rights.append(Right(resources, highest, reclaimed, for_room))
                continue
            if owned := [each for each in resources if branch.parent in self._entitled_in.get(each, ())]:
                rights.append(Right(owned, highest, reclaimed, for_room))
            if self._is_fair:
                ours = self._shares[preemptor.side_against(branch)]
                rights.append(Right(resources, highest, "fair-share", for_room, ours))
            elif preemptor.policy.while_borrowing == "lower-priority":
                rights.append(Right(resources, highest_while_borrowing(preemptor), "priority", for_room))
        return rights

    def holds_against(self, rival: Queue, right: Right) -> bool:
        """Whether the rival, as it stands in the simulation, still has work to lose under this right."""
        branch = self._branches[rival]
        if rival.quotas and not self._borrows(branch, right):
            return False
        return right.above is None or share(branch[-1], self._preemptor.context.tree.size) > right.above

    def _borrows(self, branch: list[Queue], right: Right) -> bool:
        if not self._preemptor.queue.quotas:
            return borrows_anything(branch[0])
        if not borrows(branch[0], right.resources):
            return False
        return len(branch) == 1 or all(
            borrows_anything(each) if self._is_fair else borrows(each, right.resources) for each in branch[1:]
        )

    def covers(self, right: Right, run: Run) -> bool:
        """Whether the right applies to this run, whatever its queue borrows."""
        preemptor = self._preemptor
        if run.workload.priority > right.highest:
            return False
        if right.for_room:
            return right.resources is preemptor.requested or holds(run, right.resources)
        return holds(run, right.resources) or any(limit in run.amounts() for limit in preemptor.full_limits)

    def may_move(self, run: Run) -> bool:
        """Whether `movable` lets it take work that is within its guarantee."""
        workload, preemptor = run.workload, self._preemptor
        if not (self.lacks_room and workload.queue.settings.preemption.movable) or workload.held:
            return False
        rights = self.against(workload.queue) if workload.queue.takes_work() else []
        is_urgent_enough = workload.priority <= preemptor.highest_reclaimed
        return is_urgent_enough and any(right.reason == "reclaimed" for right in rights)

    def allows_more(self, evicted: Iterable[Run], more: list[Run]) -> bool:
        """Whether `more` may join `evicted`, which are allowed, and evicted in the simulation.

        A right depends only on the rival's branch of the tree, so victims in other branches stay allowed.
        """
        own, branches = self._preemptor.queue, self._branches
        more = [run for run in more if run.workload.queue is not own]
        if not more:
            return True
        for run in more:
            run.charge(-1)
        # If they could be the last to go, the others need no second look.
        is_allowed = self.reasons(more, None) is not None
        if not is_allowed and not self._reordering.is_spent():
            tops = [branches[run.workload.queue][-1] for run in more]
            rivals = [run for run in evicted if run.workload.queue is not own]
            related = [run for run in rivals if branches[run.workload.queue][-1] in tops]
            self._reordering.spend(len(rivals) if len(rivals) > _FEW_VICTIMS else 0)
            is_allowed = bool(related) and self.reasons(more + related[::-1], None) is not None
        for run in more:
            run.charge(1)
        return is_allowed

    def reasons(self, victims: list[Run], in_the_way: set[Run] | None) -> dict[Run, str] | None:
        """The reason for each victim, or None if the set is not allowed. All must be evicted in the simulation.

        `in_the_way` are those on the preemptor's nodes. With None, any of them may turn out to be.
        """
        own = self._preemptor.queue
        reasons = {run: "priority" for run in victims if run.workload.queue is own}
        left = rivals = [run for run in victims if run not in reasons]
        # Put victims back one at a time. Any that could have been the last to go may be put back first.
        while left:
            known = len(reasons)
            for run in left:
                if (code := self._put_back(run, in_the_way)) is not None:
                    reasons[run] = code
            if len(reasons) == known:
                # Each that moves may let others go, but to look at all again after each would be quadratic.
                at_once = len(left) // _ROUNDS_OF_MOVES if len(left) > _FEW_VICTIMS else 1
                for run in islice(filter(self.may_move, left), at_once):
                    run.charge(1)
                    reasons[run] = MOVED
            if len(reasons) == known:
                break
            left = [run for run in left if run not in reasons]
        for run in rivals:
            if run in reasons:
                run.charge(-1)
        return None if left else reasons

    def _put_back(self, run: Run, in_the_way: set[Run] | None) -> str | None:
        """The reason for which it could have been the last to go. If there is one, it is left charged."""
        rival = run.workload.queue
        run.charge(1)
        for right in self.against(rival):
            applies = not right.for_room or in_the_way is None or run in in_the_way
            if applies and self.covers(right, run) and self.holds_against(rival, right):
                return right.reason
        run.charge(-1)
        return None
