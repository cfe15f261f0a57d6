"""When idle containers widen their search and when they are handed back.

Nothing polls. Every time follows from when a container became idle and since when requests have waited.
"""

from pipeline.core.matching.containers import Container, longest_idle_first
from pipeline.core.matching.inventory import Inventory
from pipeline.core.matching.owners import Owner
from pipeline.core.matching.stock import Cohort


def widen(inventory: Inventory, owner: Owner, since: int, now: int) -> None:
    """Wake the containers that gained a pass from `since` to `now`."""
    if owner.wanted_since is None:
        return
    stock = owner.stock
    stock.list_idle()
    woken: list[Container] = []
    for cohort in stock.cohorts:
        for wait in _steps(inventory, cohort):
            if since <= owner.wanted_since + wait <= now:
                owner.rescan = True  # all that were idle before the requests came step together
            elif owner.wanted_since + wait < since:
                woken += stock.idle_between(cohort, since - wait, now - wait)
    stock.woken.update({container.id: container for container in longest_idle_first(woken)})


def release_due(inventory: Inventory, owner: Owner, now: int) -> None:
    stock = owner.stock
    wanted = inventory.is_wanted(owner)
    if wanted:
        for container in longest_idle_first(stock.kept.values()):
            inventory.set_kept(container, False)
            if not container.tasks:
                inventory.rest(container, now)
    due = _due(inventory, owner, now)
    if due and not wanted and len(stock.kept) < inventory.rules.min_held:
        _fill_held_set(inventory, owner)
        due = _due(inventory, owner, now)
    # A container that requests wait for goes first, so that its neighbours get their chance at them.
    for container, code in [each for each in due if inventory.awaiting(each[0])] or due:
        inventory.release(container, code)


def next_time(inventory: Inventory, owner: Owner, now: int) -> int | None:
    stock = owner.stock
    stock.list_idle()
    times = []
    top = _top_priority(inventory, owner)
    for cohort, members in stock.cohorts.items():
        if (deadline := _deadline(inventory, owner, cohort, members[0][0], top, now)) is not None:
            times.append(deadline[0])
        if top is None:
            continue
        for wait in _steps(inventory, cohort):
            if owner.search_start(members[0][0], now) + wait > now:
                times.append(owner.search_start(members[0][0], now) + wait)
            elif (since := stock.next_idle_after(cohort, now - wait)) is not None:
                times.append(since + wait)
    return min(times, default=None)


def _steps(inventory: Inventory, cohort: Cohort) -> list[int]:
    return [wait for wait in inventory.rules.waits(cohort.reused).values() if wait and cohort.usable]


def _top_priority(inventory: Inventory, owner: Owner) -> int | None:
    return max([tier.priority for tier in inventory.tops(owner)], default=None)


def _deadline(
    inventory: Inventory, owner: Owner, cohort: Cohort, since: int, top: int | None, now: int
) -> tuple[int, str] | None:
    """When a container that is idle since `since` goes, and the reason code."""
    rules = inventory.rules
    expiry = None if rules.idle_timeout is None else (since + rules.idle_timeout, "idle")
    if top is None or not cohort.usable:
        return expiry
    if cohort.priority is not None and cohort.priority < top:
        return None  # it was granted for a priority whose turn has not come
    if not rules.delay:
        return expiry
    last_miss = (
        owner.search_start(since, now) + max(rules.waits(cohort.reused)["any"], rules.delay),
        "unusable",
    )
    return min(expiry, last_miss) if cohort.reused and expiry is not None else last_miss


def _due(inventory: Inventory, owner: Owner, now: int) -> list[tuple[Container, str]]:
    stock, rules = owner.stock, inventory.rules
    top = _top_priority(inventory, owner)
    due: dict[Container, str] = {}
    stock.list_idle()
    for cohort, members in stock.cohorts.items():
        for since, name in members:
            deadline = _deadline(inventory, owner, cohort, since, top, now)
            if deadline is None or deadline[0] > now:
                break
            due[stock.held[name]] = deadline[1]
    if not rules.reuse:
        due.update(dict.fromkeys(stock.idle.values(), "no-reuse"))
    elif top is not None:
        # With nothing to wait for, a container's first miss is its last.
        for container in stock.freed.values():
            if (
                container.usable()
                and not container.outranked_by(top)
                and not rules.waits(container.reused)["any"]
            ):
                due[container] = "unusable"
    return sorted(due.items(), key=lambda item: item[0].order)


def _fill_held_set(inventory: Inventory, owner: Owner) -> None:
    """Deal the minimum held set over racks, and within a rack over nodes. Members stay."""
    usable = [container for _, container in sorted(owner.stock.held.items()) if container.usable()]
    usable.sort(key=lambda container: not container.kept)
    by_node = _deal(usable, [container.host.name for container in usable])
    by_rack = _deal(by_node, [container.host.rack for container in by_node])
    missing = inventory.rules.min_held - len(owner.stock.kept)
    for container in [each for each in by_rack if not each.kept][:missing]:
        inventory.set_kept(container, True)


def _deal(containers: list[Container], groups: list[str | None] | list[str]) -> list[Container]:
    """The first of each group, then the second of each, and so on."""
    dealt: dict[str | None, int] = {}
    turns = []
    for position, group in enumerate(groups):
        dealt[group] = dealt.get(group, 0) + 1
        turns.append((dealt[group], position))
    return [containers[position] for _, position in sorted(turns)]
