"""When a claim can be met, by ending the running work in order. It is arithmetic: nothing is placed."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from pipeline.core.context import Context
from pipeline.core.model.accounts import Account
from pipeline.core.model.endings import UNKNOWN_END, Ending
from pipeline.core.model.nodes import Node
from pipeline.core.queueing.reservations.claims import Claim, Needs
from pipeline.core.queueing.reservations.scratch import has_room, scratch_copy

Wait: TypeAlias = tuple[int, int]
"""How many tasks with no expected end are in the way, and when the others will have gone. Lower is better."""


def quota_time(context: Context, amounts: dict[Account, int], endings: Iterable[Ending]) -> int:
    """When these endings have freed enough quota, or UNKNOWN_END."""
    short = [(account, amount) for account, amount in amounts.items() if amount > account.available()]
    if not short:
        return context.now()
    keys = {account.key for account, _ in short}
    refunds: dict[Account, int] = {}
    time = UNKNOWN_END
    for end, _, run in endings:
        if end == UNKNOWN_END:
            break
        helps = False
        for account, amount in context.runs.endings.amounts(run).items():
            if account.key in keys:
                account.charge(-amount)
                refunds[account], helps = refunds.get(account, 0) + amount, True
        while helps and short and short[-1][1] <= short[-1][0].available():
            short.pop()
        if not short:
            time = max(end, context.now())
            break
    for account, amount in refunds.items():
        account.charge(amount)
    return time


def _node_wait(context: Context, node: Node, needs: Needs, expected: Callable[[int], int]) -> Wait:
    copy, ends = scratch_copy(node), context.runs.endings.of
    tasks = sorted(
        [(expected(ends[t.run]), t.run.attempt, t.position, t) for t in node.tasks if t.container is None]
    )
    unknown, time = 0, 0
    for end, _, _, task in tasks:
        if has_room(copy, needs):
            break
        copy.book(task.pod_set, task.devices, -1)
        if end == UNKNOWN_END:
            unknown += 1
        else:
            time = end
    return unknown, time


def _wait(context: Context, claim: Claim, expected: Callable[[int], int], endings: list[Ending]) -> Wait:
    time = quota_time(context, claim.amounts, endings)
    unknown = 0
    for name, needs in claim.nodes.items():
        node = context.cluster.nodes.get(name)
        if node is not None and node.schedulable:  # one that is lost may be back at any moment
            tasks, clear = _node_wait(context, node, needs, expected)
            unknown, time = unknown + tasks, max(time, clear)
    return unknown, time


def on_time_endings(context: Context) -> list[Ending]:
    endings = context.runs.endings
    return endings.in_order[endings.count_until(context.now()) : endings.count_until(UNKNOWN_END - 1)]


def start_if_overdue_runs_stay(context: Context, claim: Claim) -> int | None:
    now = context.now()
    unknown, time = _wait(
        context, claim, lambda end: end if end > now else UNKNOWN_END, on_time_endings(context)
    )
    return None if unknown or time == UNKNOWN_END else time


def start_if_overdue_runs_end(context: Context, claim: Claim) -> int | None:
    unknown, time = _wait(context, claim, lambda end: end, context.runs.endings.in_order)
    return None if unknown or time == UNKNOWN_END else time


def likely_wait(context: Context, claim: Claim) -> Wait:
    """For comparing claims. An overdue run is given as long again as it is late already.

    So a head stays on nodes whose work is a little late, and leaves those whose work may never end.
    """
    now = context.now()
    unknown, time = _wait(context, claim, lambda end: max(end, 2 * now - end), context.runs.endings.in_order)
    return unknown + (time == UNKNOWN_END), time
