"""Fair sharing between queues: siblings compare their nominees, from the leaves up."""

from typing import TypeAlias

from pipeline.core.context import Context
from pipeline.core.model.accounts import Account
from pipeline.core.model.queues import Queue
from pipeline.core.model.resources import Resources, add
from pipeline.core.quota.shares import Share, share, weighted_share

Standing: TypeAlias = tuple[int, bool, Share, int]
"""A queue's tier, whether it would borrow, its share, and the workload's rank. The lowest sibling wins."""


def standing_with(context: Context, rank: int, amounts: dict[Account, int], queue: Queue) -> Standing:
    """How a workload's queue, or one of its ancestors, would stand with the workload started."""
    history = context.history
    # Past use is worked out from what is held, so read it before charging the workload.
    past = history.past_use(queue, context.now()) if history.half_life else None
    for account, amount in amounts.items():
        account.charge(amount)
    borrows = False
    for account in amounts:
        counted = queue.accounts[account.key]
        borrows |= counted.used > counted.quota
    own = share(queue, context.tree.size) if past is None else _share_with_past(context, queue, past)
    for account, amount in amounts.items():
        account.charge(-amount)
    return queue.settings.tier, borrows, own, rank


def present_share(context: Context, queue: Queue) -> Share:
    if context.history.half_life:
        return _share_with_past(context, queue, context.history.past_use(queue, context.now()))
    return share(queue, context.tree.size)


def present_standing(context: Context, queue: Queue) -> list[Share]:
    """The shares of the queue and its ancestors, from the top down."""
    return [present_share(context, each) for each in queue.path[::-1]]


def _share_with_past(context: Context, queue: Queue, past: Resources) -> Share:
    use = queue.held()
    add(use, past)
    return weighted_share(queue, use, queue.path[-1].lendable or context.tree.size)
