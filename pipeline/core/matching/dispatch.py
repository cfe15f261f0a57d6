"""Matching until nothing changes.

Between cycles no idle container can take any request. So only pairs with something new on one side are
tried, from whichever side is shorter. A request merely wakes a container: the container always chooses.
"""

from pipeline.core.matching.backlog import Tier
from pipeline.core.matching.containers import Container, longest_idle_first
from pipeline.core.matching.inventory import Inventory
from pipeline.core.matching.owners import Owner
from pipeline.core.matching.passes import choose_wish, find_container, has_waited
from pipeline.core.matching.preemption import Preemptor
from pipeline.core.matching.rules import SCOPES
from pipeline.core.matching.wishes import Wish
from topics.decisions import Locality


class Dispatcher:
    __slots__ = ("_inventory", "_preemptor")

    def __init__(self, inventory: Inventory, preemptor: Preemptor) -> None:
        self._inventory = inventory
        self._preemptor = preemptor

    def match(self, now: int) -> None:
        """An owner's own containers go before the shared ones."""
        inventory = self._inventory
        inventory.stirred = True
        while inventory.stirred:
            inventory.stirred = False
            if inventory.unblocked:
                inventory.wake_unblocked()
            if len(inventory.touched) > 1:
                for owner in [owner for owner in inventory.touched.values() if owner is not inventory.shared]:
                    self._serve(owner, now)
            self._serve(inventory.shared, now)

    def _serve(self, owner: Owner, now: int) -> None:
        if not self._inventory.rules.reuse:
            self._serve_once_each(owner)
            return
        while owner.stock.idle and self._sweep(owner, now):
            pass

    def _sweep(self, owner: Owner, now: int) -> bool:
        """Make every pass. Stops, and returns true, as soon as a match changes what containers see."""
        inventory, idle = self._inventory, owner.stock.idle
        rules, tiers = inventory.rules, inventory.tops(owner)
        if not tiers:
            return False
        if len(idle) == len(owner.stock.woken) == 1:
            [container] = idle.values()
            return self._serve_alone(container, owner, tiers, now)
        containers, callers = self._worth_trying(owner, tiers)
        for scope in SCOPES:
            for container in containers:
                if container.id not in idle or not has_waited(container, scope, owner, rules, now):
                    continue
                wish = choose_wish(container, tiers, scope, inventory)
                if wish is not None and self._assign(wish, container, scope):
                    return True
            for rank, tier, caller in callers:
                while idle and rank in caller.members:
                    woken = find_container(caller, tier, scope, owner, inventory, now)
                    if woken is None:
                        break
                    wish = choose_wish(woken, tiers, scope, inventory)
                    assert wish is not None
                    if self._assign(wish, woken, scope):
                        return True
            if not idle:
                break
        return False

    def _serve_alone(self, container: Container, owner: Owner, tiers: list[Tier], now: int) -> bool:
        """While requests wait, the container that was just freed is mostly the only idle one."""
        inventory = self._inventory
        searched = now - owner.search_start(container.since, now)
        for scope, wait in inventory.rules.waits(container.reused).items():
            if wait > searched or (scope == "container" and container.id not in inventory.targets):
                continue
            if wish := choose_wish(container, tiers, scope, inventory):
                return self._assign(wish, container, scope)
        return False

    def _worth_trying(
        self, owner: Owner, tiers: list[Tier]
    ) -> tuple[list[Container], list[tuple[int, Tier, Wish]]]:
        stock = owner.stock
        all_unseen = owner.rescan or len(stock.woken) > sum([tier.requests for tier in tiers])
        wholly, partly = [], []
        for top in tiers:
            client = self._inventory.owners[top.owner]
            if all_unseen or client.seen != client.backlog.view:
                wholly.append(top)
            else:
                partly.append(top)
        unseen = sum([tier.requests for tier in wholly]) + sum([len(tier.fresh) for tier in partly])
        if len(stock.idle) <= unseen:
            return longest_idle_first(stock.idle.values()), []
        callers = {rank: (rank, tier, wish) for tier in wholly for wish in tier.wishes for rank in wish.members}
        for tier in partly:
            callers.update({rank: (rank, tier, wish) for rank, wish in tier.fresh if rank in wish.members})
        return [] if all_unseen else list(stock.woken.values()), sorted(callers.values())

    def _serve_once_each(self, owner: Owner) -> None:
        """With reuse off, a container takes a request of its own priority or none."""
        idle = owner.stock.idle
        for scope in SCOPES[1:]:
            for container in longest_idle_first(idle.values()):
                if not container.reused:
                    wish = choose_wish(container, self._own_tiers(owner, container), scope, self._inventory)
                    if wish is not None:
                        self._assign(wish, container, scope)

    def _own_tiers(self, owner: Owner, container: Container) -> list[Tier]:
        """For a container without a priority, each client's most urgent tier that has work for it."""
        backlogs = [self._inventory.owners[top.owner].backlog for top in self._inventory.tops(owner)]
        if (priority := container.priority) is not None:
            return [backlog.tiers[priority] for backlog in backlogs if priority in backlog.tiers]
        tiers = []
        for backlog in backlogs:
            for tier in backlog.by_urgency():
                if choose_wish(container, [tier], "any", self._inventory) is not None:
                    tiers.append(tier)
                    break
        return tiers

    def _assign(self, wish: Wish, container: Container, scope: Locality) -> bool:
        """Match its first request. Returns whether the view of the request's owner changed."""
        inventory, request = self._inventory, wish.members[wish.order]
        locality: Locality = "container" if request.target == container.id else scope if wish.located else "any"
        backlog = inventory.owners[wish.owner].backlog
        view = backlog.view
        inventory.dequeue(wish.order)
        attempt = inventory.cluster.match(request, container.id, container.host.name, locality)
        inventory.start(container, request, attempt)
        if inventory.rules.preempts:
            self._preemptor.started(container, request)
        if backlog.view == view:
            return False
        inventory.stirred |= wish.owner != container.owner
        return True
