"""A branch-and-bound search over sets of victims, for small pools and for what the greedy search misses.

It begins with every candidate evicted. Each in turn, the dearest first, is then spared or kept. Only choices
with which the preemptor still starts are followed, so a hopeless search ends at once.
"""

from typing import Final, NamedTuple

from pipeline.core.model._gil import let_threads_run
from pipeline.core.model.workloads import Run
from pipeline.core.placement.gangs import Bindings
from pipeline.core.preemption.candidates import FREE, Cost, combined
from pipeline.core.preemption.selection import Selection

_FEW_RUNS: Final = 256


class _Choice(NamedTuple):
    """The state before a run was spared, from which keeping it is still to be tried."""

    index: int  # type: ignore[assignment]
    kept: list[Run]
    cost: Cost
    bindings: Bindings


def search_exhaustively(selection: Selection, cheapest_first: list[Run], steps: int) -> None:
    """`steps` bounds the backtracking. The first descent always runs to its end."""
    preemptor, simulation, candidates = selection.preemptor, selection.simulation, selection.candidates
    runs = [run for run in reversed(cheapest_first) if (candidates.cost(run) or FREE) < selection.best_cost]
    simulation.evict_all(runs)
    bindings = selection.place() if runs and selection.has_quota() else None
    choices: list[_Choice] = []
    if bindings is not None:
        _descend(selection, runs, _Choice(0, [], FREE, bindings), choices, keeps_first=False)
    last_step = preemptor.steps + steps
    while choices and preemptor.steps < last_step and not preemptor.placing.is_spent():
        choice = choices.pop()
        if combined(choice.cost, candidates.cost(runs[choice.index]) or FREE) < selection.best_cost:
            simulation.evict_all(runs[choice.index :])
            _descend(selection, runs, choice, choices, keeps_first=True)
    simulation.spare_all()


def _descend(
    selection: Selection, runs: list[Run], start: _Choice, choices: list[_Choice], keeps_first: bool
) -> None:
    """Spare each run from `start` on if that is possible, and note where keeping it was an alternative."""
    first, kept, cost, bindings = start
    for index in range(first, len(runs)):
        run = runs[index]
        found = None if keeps_first and index == first else selection.spare_if_possible(run, bindings)
        if found is not None:
            choices.append(_Choice(index, kept, cost, bindings))
            bindings = found
            continue
        kept, cost = [*kept, run], combined(cost, selection.candidates.cost(run) or FREE)
        if cost >= selection.best_cost or not _could_be_allowed(selection, kept, runs[index + 1 :]):
            return
    # A run that was kept by choice may be needless, unless it makes room for a victim that has to move.
    spared_later = selection.spare_the_needless(bindings)
    is_allowed = selection.offer(spared_later)
    selection.simulation.evict_all(kept)
    if not is_allowed:
        selection.offer(bindings)


def _could_be_allowed(selection: Selection, kept: list[Run], undecided: list[Run]) -> bool:
    if kept[-1].workload.queue is selection.preemptor.queue:
        return True
    if len(kept) + len(undecided) > _FEW_RUNS and len(kept).bit_count() > 1:
        return True  # this only ends a descent sooner, so among many it is asked each time that they double
    let_threads_run()
    selection.preemptor.steps += 1 + len(undecided) // 8
    for run in undecided:
        run.charge(1)
    is_allowed = selection.rights.reasons(kept, None) is not None
    for run in undecided:
        run.charge(-1)
    return is_allowed
