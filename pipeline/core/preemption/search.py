"""Finds the cheapest allowed victims that give a preemptor both quota and room.

Among allowed sets it prefers borrowers, then the lowest top priority, then the least lost work, then the
smallest. No victim in the answer could be spared.
"""

from typing import Final

from pipeline.core.preemption.exhaustive import search_exhaustively
from pipeline.core.preemption.greedy import GreedySearch
from pipeline.core.preemption.patience import patience_of
from pipeline.core.preemption.preemptor import Eviction, Preemptor, has_own_candidates
from pipeline.core.preemption.rights import Rights
from pipeline.core.preemption.selection import Selection
from pipeline.core.preemption.shrinking import search_with_shrinking

_UNBOUNDED: Final = 1 << 62
_THOROUGH: Final = 32  # times `victim_steps`, for a small pool and for backtracking


def cheapest_victims(preemptor: Preemptor) -> Eviction | None:
    rights, has_own = Rights(preemptor), has_own_candidates(preemptor.context, preemptor.workload)
    may_be_strict = has_own and rights.may_give_up_borrowing()
    with preemptor.simulation:
        preemptor.charge()
        rights.begin(lacks_room=bool(preemptor.gang), strict=False)
        if not has_own and next(rights.rivals(), None) is None:
            return None
        selection = Selection(preemptor, rights)
        bindings = selection.place()
        if bindings is not None and selection.has_quota():
            # The room of stopping tasks is enough. Only work that would otherwise evict may claim it.
            has_candidates = any(selection.candidates.cost(run) for run in selection.candidates.in_order())
            return preemptor.eviction({}, bindings) if has_candidates else None
        for strict in (False, True) if may_be_strict else (False,):
            rights.begin(lacks_room=bindings is None, strict=strict)
            selection, may_shrink = Selection(preemptor, rights), preemptor.context.runs.shrinkable
            eviction = search_with_shrinking(selection, _search) if may_shrink else _search(selection)
            if eviction is not None:
                return eviction
    return None


def _search(selection: Selection) -> Eviction | None:
    preemptor, search = selection.preemptor, selection.preemptor.context.config.search
    steps = search.victim_steps or _UNBOUNDED
    size = max(preemptor.context.runs.count, preemptor.context.waiting())
    if search.victim_steps is None or search.small_pool is None or size <= search.small_pool:
        GreedySearch(selection, _THOROUGH * steps).run()
        if selection.best is not None or selection.is_doubtful:
            search_exhaustively(selection, selection.candidates.all(), _THOROUGH * steps)
    elif (patience := patience_of(preemptor, steps)) is not None:
        GreedySearch(selection, steps, patience).run()
        preemptor.gave_up |= selection.best is None
    else:
        GreedySearch(selection, steps).run()
        if selection.best is None and selection.is_doubtful:
            was_cut_short = preemptor.placing.is_spent()  # so what it has seen may be far too little
            runs = selection.candidates.all() if was_cut_short else selection.most_promising(steps)
            search_exhaustively(selection, runs, _THOROUGH * steps)
    return selection.best
