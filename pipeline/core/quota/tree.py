"""The queue tree. Kueue's cohorts, YARN's parents and Fenzo's tiers are all queues with children."""

from collections.abc import Mapping

from pipeline.core.model.accounts import NO_FLAVOR, UNLIMITED, Account, FlavorResource
from pipeline.core.model.queues import Queue
from pipeline.core.model.resources import Resources
from pipeline.core.quota.bounds import Bounds
from pipeline.core.quota.shares import ShareRanking
from topics import config

_NOTHING = Bounds(0)


class QueueTree:
    def __init__(self, settings: Mapping[str, config.Queue], retired: Mapping[str, str | None]) -> None:
        """`retired` gives the last parent of each removed queue whose subtree still holds something."""
        self.retired = dict(retired)
        self._settings = settings
        self.ranking = ShareRanking()  # kept only for preemption and fair sharing
        self.size: Resources = {}  # shares are measured against this: the ready nodes, or else the quotas
        self.queues: dict[str, Queue] = {}  # parents come before their children
        for name in [*sorted(settings), *sorted(retired)]:
            parent = self.get(name).parent
            if parent is not None and (name in settings or parent.children or parent.retired):
                parent.branches.append(self.queues[name])
        for queue in reversed(self.queues.values()):
            queue.height = max((child.height + 1 for child in queue.children), default=0)
            queue.leaves = [leaf for branch in queue.branches for leaf in branch.leaves] or [queue]
        self._rank_tiers()
        self.has_lending_limits = False
        self.preempts = any(queue.preempts for queue in self.queues.values())
        self.reserving = [queue for queue in self.queues.values() if queue.reserves and not queue.children]
        self.limits_lending = False  # whether some queue keeps a part of its quota to itself

    def get(self, name: str) -> Queue:
        """A name that is not configured gives a retired queue."""
        queue = self.queues.get(name)
        if queue is None:
            settings = self._settings.get(name)
            parent_name = self.retired.get(name) if settings is None else settings.parent
            parent = None if parent_name is None else self.get(parent_name)
            queue = self.queues[name] = Queue(name, settings or config.Queue(), parent, settings is None)
            if parent is not None and settings is not None:
                parent.children.append(queue)
        return queue

    def _rank_tiers(self) -> None:
        depth = max((len(queue.path) for queue in self.queues.values()), default=0)
        tiers = {
            name: tuple(each.settings.tier for each in reversed(queue.path)) + (0,) * (depth - len(queue.path))
            for name, queue in self.queues.items()
        }
        ranks = {tier: rank for rank, tier in enumerate(sorted(set(tiers.values())))}
        for name, tier in tiers.items():
            self.queues[name].tier = ranks[tier]

    def set_bounds(self, bounds: Mapping[str, Mapping[FlavorResource, Bounds]]) -> None:
        """Apply new quotas in place, keeping all usage."""
        for name, own in bounds.items():
            for flavor_resource in own:
                self.queues[name].account(flavor_resource)
        withheld: dict[Account, tuple[int, int]] = {}  # children's `local_quota`, and their use of it
        for queue in reversed(self.queues.values()):
            for key, account in queue.accounts.items():
                if key[0] == NO_FLAVOR:
                    continue
                _bound(account, bounds.get(queue.name, {}).get(key, _NOTHING), *withheld.get(account, (0, 0)))
                if account.parent is not None:
                    self.has_lending_limits |= account.local_quota > 0
                    quota, used = withheld.get(account.parent, (0, 0))
                    withheld[account.parent] = (
                        quota + account.guaranteed - account.quota + account.local_quota,
                        used + account.held - max(0, account.used - account.local_quota),
                    )
        self.limits_lending = any(each.lend is not None for keys in bounds.values() for each in keys.values())
        potentials: dict[Account | None, int] = {}  # parents come first, so no path is walked twice
        for queue in self.queues.values():
            lendable = queue.lendable = {}
            if queue.children or queue.parent is None:
                for key in bounds.get(queue.path[-1].name, {}):
                    account = queue.account(key)
                    most = potentials[account] = account.potential(potentials.get(account.parent))
                    lendable[key[1]] = lendable.get(key[1], 0) + most


def _bound(account: Account, bounds: Bounds, withheld_quota: int, withheld_use: int) -> None:
    account.guaranteed = bounds.guaranteed
    account.quota = bounds.guaranteed - withheld_quota
    account.used = account.held - withheld_use
    if account.parent is None:
        account.ceiling = account.quota + (bounds.borrow or 0)
        return
    account.local_quota = 0 if bounds.lend is None else max(0, account.quota - bounds.lend)
    account.ceiling = UNLIMITED if bounds.borrow is None else account.quota + bounds.borrow
