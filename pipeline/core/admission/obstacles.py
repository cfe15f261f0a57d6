"""What must happen before a line is worth examining again.

Every bar is a necessary condition, tested at the smallest size and for one pod set alone. Where none can
be found the line stays restless, so a gap here costs time and never a decision.
"""

from pipeline.core.admission.bids import demand_for, limit_amounts
from pipeline.core.gauges import Bar
from pipeline.core.ordering.lines import Line
from pipeline.core.pool import Pool
from pipeline.core.preemption.candidates import has_own_candidates
from pipeline.core.quota.plans import Option, Plan
from pipeline.core.shapes import Part


def bars_to_start(pool: Pool, line: Line) -> list[Bar] | None:
    """One of these must be reached first. Empty if only another configuration or cluster could help."""
    plan = line.plan
    if not line.may_evict:
        return _bars_to_fit(pool, plan)
    if any(all(_too_large(option) for option in choice.options) for choice in plan.choices):
        return []
    if has_own_candidates(line.head):
        return None
    policy = line.queue.settings.preemption
    bars: list[Bar] = []
    if policy.reclaim != "never" and line.queue.parent is not None:
        if pool.config.fair_sharing or policy.while_borrowing != "never":
            return None
        bars = bars_to_own(plan, True)
        if not bars:
            return None
    to_fit = _bars_to_fit(pool, plan)
    return None if to_fit is None else bars + to_fit


def _too_large(option: Option) -> bool:
    return any(amount * option.part.min_count > account.potential() for account, amount in option.charges)


def bars_to_own(plan: Plan, whole_path: bool) -> list[Bar]:
    """One of these must be reached before it could start without borrowing. Empty if it might already."""
    if not plan.queue.quotas:
        return []
    for choice in plan.choices:
        bars: list[Bar] = []
        for option in choice.options:
            found: list[Bar] = []
            for account, amount in option.charges:
                if found := account.bars_to_own(amount * choice.part.min_count, whole_path):
                    break
            if not found:
                break
            bars += found
        else:
            return bars
    return []


def _bars_to_fit(pool: Pool, plan: Plan) -> list[Bar] | None:
    parts = plan.shape.parts
    if plan.queue.limited:
        for account, amount in limit_amounts(plan, [part.min_count for part in parts]).items():
            if bars := account.bars_to_fit(amount):
                return bars
    for choice in plan.choices:
        bars = []
        for option in choice.options:
            found = _bars_to_quota(option) or _bars_to_room(pool, plan, choice.part, (option,))
            if not found:
                break
            bars += found
        else:
            return bars
    for part in parts:
        if not part.request and (bars := _bars_to_room(pool, plan, part, ())):
            return bars
    return None


def _bars_to_quota(option: Option) -> list[Bar]:
    for account, amount in option.charges:
        if bars := account.bars_to_fit(amount * option.part.min_count):
            return bars
    return []


def _bars_to_room(pool: Pool, plan: Plan, part: Part, options: tuple[Option, ...]) -> list[Bar]:
    if pool.config.placement != "nodes":
        return []
    demand = demand_for(pool, plan, part, options)
    return [(demand, part.min_count)] if demand.reading(part.min_count) < part.min_count else []
