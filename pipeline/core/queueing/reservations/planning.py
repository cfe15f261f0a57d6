"""Works out one head's reservation: whether it gets one, on which flavors and nodes, and from when."""

from collections.abc import Iterator
from functools import partial
from typing import Final

from msgspec.structs import replace

from pipeline.core.admission.fit import check_limits, check_user_share
from pipeline.core.context import Context
from pipeline.core.model.rows import ReservationRow
from pipeline.core.model.workloads import Workload
from pipeline.core.queueing.classes import EquivalenceClass
from pipeline.core.queueing.reservations import forecast
from pipeline.core.queueing.reservations.choosing import choose_nodes, fits_empty_nodes, needs_a_placement
from pipeline.core.queueing.reservations.claims import Claim, possible_claims
from pipeline.core.queueing.reservations.reservation import Reservation
from pipeline.core.queueing.reservations.scratch import has_room, with_tasks
from pipeline.core.quota.limits import RUNNING
from topics.times import to_millis

_SEARCHES: Final = 4  # times `placement_steps`, for comparing flavors once one of them will do


def is_due(context: Context, head: Workload) -> bool:
    after = head.queue.settings.reserve_after
    return after is not None and context.now() >= head.since + to_millis(after)


def is_capped(eclass: EquivalenceClass) -> bool:
    """Whether its user's limit or `max_running` holds it back. Keeping room idle would not help it."""
    plan = eclass.plan
    for shortfall in check_limits(plan, plan.shape.min_counts):
        if shortfall.account.user is not None or shortfall.account.key == RUNNING:
            return True
    return eclass.queue.settings.user_share is not None and any(
        all(check_user_share(eclass.queue, option) for option in choice.options) for choice in plan.choices
    )


def _free_ones_first(claims: list[Claim]) -> Iterator[Claim]:
    """In a burst each head starts at once, and a forecast for the flavors that are full would be wasted."""
    full = []
    for claim in claims:
        if len(claims) == 1 or claim.seems_free():
            yield claim
        else:
            full.append(claim)
    yield from full


class Planning:
    """For one review, during which the pool does not change."""

    def __init__(self, context: Context, layout: int) -> None:
        self._context = context
        self._layout = layout

    def might_fit(self, eclass: EquivalenceClass, head: Workload) -> bool:
        """Whether an empty pool would have the quota, and the room for each pod set alone."""
        if eclass.never_fits_in != self._layout:
            if any(self._could_fit(claim) for claim in possible_claims(head, eclass.plan)):
                return True
            eclass.never_fits_in = self._layout
        return False

    def is_too_large(self, eclass: EquivalenceClass, head: Workload) -> bool:
        """Whether it could not start even in an empty pool."""
        return not self.might_fit(eclass, head) or not any(
            self._could_fit(claim) and (not needs_a_placement(claim) or choose_nodes(self._context, claim))
            for claim in possible_claims(head, eclass.plan)
        )

    def _could_fit(self, claim: Claim) -> bool:
        return claim.could_have_quota() and fits_empty_nodes(self._context, claim)

    def reserve(
        self,
        eclass: EquivalenceClass,
        head: Workload,
        old: Reservation | None,
        against_borrowers: bool,
        may_move: bool,
    ) -> Reservation | None:
        """With `may_move`, other nodes are sought even if the old ones will still do."""
        claim = old.claim if old and self._still_serves(old, against_borrowers) else None
        has_a_choice = eclass.plan.context.placement.binds_nodes or any(
            len(choice.options) > 1 for choice in eclass.plan.choices
        )
        if claim is None or (may_move and has_a_choice):
            claim = self._better(claim, self._best_claim(eclass, head, against_borrowers))
        grace_until = None
        if claim is None:
            grace_until = self._grace(old) if old else None
            if old is None or grace_until is None or not self.is_too_large(eclass, head):
                return None
            claim = old.claim
        row = self._row(claim, old, against_borrowers, grace_until)
        is_same = old is not None and old.row == row and old.claim is claim
        return old if is_same else Reservation(eclass, claim, row)

    def _grace(self, old: Reservation) -> int | None:
        """Until when a head keeps its reservation, if the loss of nodes is what has made it too large."""
        until = old.row.grace_until
        if until is None and old.row.lost_at is not None:
            until = old.row.lost_at + to_millis(self._context.config.reserve_grace)
        return until if until is not None and until > self._context.now() else None

    def _is_open(self, claim: Claim, against_borrowers: bool) -> bool:
        if against_borrowers and not claim.is_within_guarantee():
            return False
        return not any(check_user_share(claim.plan.queue, option) for option in claim.assignment.options)

    def _still_serves(self, old: Reservation, against_borrowers: bool) -> bool:
        """Whether the head could start on what it holds, once that is free."""
        claim = old.claim
        if old.row.grace_until is not None or not claim.could_have_quota():
            return False
        if claim.checked_in != self._layout:
            if not self._nodes_still_serve(claim):
                return False
            claim.checked_in = self._layout
        return self._is_open(claim, against_borrowers)

    def _nodes_still_serve(self, claim: Claim) -> bool:
        members = {member.pod_set.index: member for member in claim.gang()}
        missing = {index: member.count for index, member in members.items()}
        domains: dict[tuple[int, str], str | None] = {}
        for name, needs in claim.nodes.items():
            node = self._context.cluster.nodes.get(name)
            if node is None or name in claim.head.avoided_nodes() or not has_room(with_tasks(node, {}), needs):
                return False
            for pod_set, tasks in needs:
                if pod_set.index not in members or not members[pod_set.index].feasible.filter.accepts(node):
                    return False
                missing[pod_set.index] -= tasks
                for rule in pod_set.constraints:
                    if rule.hard and rule.kind == "same" and rule.label:
                        value = node.labels.get(rule.label)
                        if value is None or domains.setdefault((pod_set.index, rule.label), value) != value:
                            return False
        return not any(missing.values())

    def _best_claim(self, eclass: EquivalenceClass, head: Workload, against_borrowers: bool) -> Claim | None:
        if self._layout in (eclass.never_fits_in, eclass.never_placed_in):
            return None
        context, cluster = self._context, self._context.cluster
        claims = list(possible_claims(head, eclass.plan))
        is_open = partial(self._is_open, against_borrowers=against_borrowers)
        last_step = cluster.steps + cluster.allowance(_SEARCHES)
        best: tuple[forecast.Wait, Claim] | None = None
        for claim in filter(is_open, _free_ones_first(claims)):
            if self._could_fit(claim) and choose_nodes(context, claim):
                if len(claims) == 1:
                    return claim
                wait = forecast.likely_wait(context, claim)
                if best is None or wait < best[0]:
                    best = wait, claim
            if best is not None and (best[0] == (0, context.now()) or cluster.steps > last_step):
                break
        if best is None and all(map(is_open, claims)):
            eclass.never_placed_in = self._layout
        return None if best is None else best[1]

    def _better(self, held: Claim | None, other: Claim | None) -> Claim | None:
        """A head moves only to where it would start strictly sooner, so what it holds really drains."""
        if held is None or other is None:
            return held or other
        if held.assignment.flavors == other.assignment.flavors and held.held_nodes() == other.held_nodes():
            return held
        wait = forecast.likely_wait(self._context, held)
        # A constraint on co-tasks can keep a head off nodes that have room for it.
        is_stuck = wait == (0, self._context.now()) and any(p.groups for p in held.plan.shape.pod_sets)
        return other if is_stuck or forecast.likely_wait(self._context, other) < wait else held

    def _row(
        self, claim: Claim, old: Reservation | None, against_borrowers: bool, grace_until: int | None
    ) -> ReservationRow:
        context, head = self._context, claim.head
        row = ReservationRow(
            workload=head.name,
            queue=head.queue.name,
            since=head.since,
            flavors=tuple(claim.assignment.flavors),
            nodes=claim.held_nodes(),
            borrows=bool(claim.plan.missing_headroom()),
            against_borrowers=against_borrowers,
            start=forecast.start_if_overdue_runs_stay(context, claim),
            grace_until=grace_until,
        )
        if row.start is None:
            # Quota stays held once it has been short. Otherwise two resources could be taken in turn for ever.
            short = {account.key for account, amount in claim.amounts.items() if amount > account.available()}
            return replace(row, short=tuple(sorted(short.union(old.row.short if old else ()))))
        endings = context.runs.endings
        if late := endings.count_until(context.now()):
            overdue = endings.in_order[late - 1][0]
            return replace(row, overdue=overdue, soonest=forecast.start_if_overdue_runs_end(context, claim))
        return row
