"""Finds the best of the queues' nominees, while asking as few queues as possible for theirs."""

from collections import defaultdict
from typing import Final

from pipeline.core.admission.requests import Admission
from pipeline.core.model.queues import Queue
from pipeline.core.queueing.classes import LEVEL, Entry
from pipeline.core.queueing.fair_sharing import Standing, standing_with
from pipeline.core.queueing.indexed.candidates import CandidateList
from pipeline.core.queueing.indexed.nomination import NominationRound, Nominee, amounts_of_nominee
from pipeline.core.queueing.indexed.standings import Standings
from pipeline.core.queueing.indexed.wait_lists import WaitList
from pipeline.core.queueing.scheduling_queue import SchedulingQueue
from pipeline.core.quota.shares import Share

_FEW_SIBLINGS: Final = 16  # up to this many, their best cases cost more than the asking that they save


def best_by_share(
    scheduling_queue: SchedulingQueue,
    search: NominationRound,
    standings: Standings,
    active: CandidateList,
    opened: list[WaitList],
) -> Admission | None:
    queues: dict[Queue, object] = {eclass.queue: None for _, eclass in active.others + active.borrowers}
    for wait_list in opened:
        queues.update(wait_list.by_queue)
    if not queues:
        return None
    nominee = _fairest_among(scheduling_queue, search, standings, list(queues), -1, is_alone=True)
    return None if nominee is None else search.admission_of(nominee)


def _fairest_among(
    scheduling_queue: SchedulingQueue,
    search: NominationRound,
    standings: Standings,
    queues: list[Queue],
    level: int,
    is_alone: bool,
) -> Nominee | None:
    """Starting work only raises a share, so a branch is skipped if it already stands behind the best so far.

    `level` counts back along a queue's path, so -1 is the top.
    """
    if len(queues) == 1:
        return search.ask(queues[0], may_win=is_alone)
    context, branches = scheduling_queue.context, defaultdict[Queue, list[Queue]](list)
    for queue in queues:
        branches[queue.path[level]].append(queue)
    if len(branches) == 1:
        return _fairest_among(scheduling_queue, search, standings, queues, level - 1, is_alone)
    most, has_many = scheduling_queue.most_borrowers(), len(branches) > _FEW_SIBLINGS
    borrowers: list[Share] = []  # the present shares of those compared so far
    best: tuple[Standing, Nominee] | None = None
    for tier, share, rank, _, branch in standings.in_order(branches):
        below, loses_if_it_borrows = branches[branch], False
        if best is not None:
            if best[0] < (tier, False, share, rank):
                break
            is_full = most is not None and len(borrowers) >= most
            # A borrower that cannot win is still asked while it would count towards the bound.
            may_skip = has_many and below[0] is branch and (is_full or most is None or not best[0][1])
            if may_skip and best[0] < standings.best_case(branch):
                continue
            loses_if_it_borrows = (is_full and share > borrowers[-1]) or best[0][:3] < (tier, True, share)
            if loses_if_it_borrows and below[0] is branch and scheduling_queue.backlogs[branch].must_borrow():
                continue
        nominee = _fairest_among(scheduling_queue, search, standings, below, level - 1, is_alone=False)
        if nominee is None:
            continue
        standing = standing_with(context, nominee[2].head.rank(), amounts_of_nominee(nominee), branch)
        if standing[1]:
            if loses_if_it_borrows:
                continue
            borrowers.append(share)
        if best is None or standing < best[0]:
            best = standing, nominee
    return None if best is None else best[1]


def best_by_standing(
    search: NominationRound, lists: dict[CandidateList, None], has_rivals: bool
) -> Admission | None:
    """A class's entry is its best possible standing, so ask a queue only if an entry beats the best so far."""
    _ask_those_with_headroom(search, lists)
    for entries in sorted([each.others for each in lists if each.others]):
        _ask_within_guarantee(search, entries, has_rivals)
    if search.best > LEVEL // 2:  # nobody of the first tier starts without borrowing
        everyone = [entries for each in lists for entries in (each.borrowers, each.others) if entries]
        for entries in sorted(everyone):
            _ask_borrowers(search, entries)
    if not search.nominees:
        return None
    best = min(search.nominees)
    if best[1]:
        # Among borrowers, a queue goes first if later work of its own could start within its guarantee.
        rivals = sorted([nominee for nominee in search.nominees if nominee[2].queue.tier == best[2].queue.tier])
        for rival in rivals if len(rivals) > 1 else ():
            if search.has_work_within_guarantee(rival[2].queue):
                return search.admission_of(rival)
    return search.admission_of(best)


def _ask_those_with_headroom(search: NominationRound, lists: dict[CandidateList, None]) -> None:
    """Ask the queues with a class that had to borrow, if they now have enough unused guarantee for it."""
    headrooms = {headroom: None for each in lists for headroom in each.headrooms if headroom.listed}
    for listed in sorted([headroom.listed for headroom in headrooms]):
        for standing, _, group in listed:
            if search.best < standing:
                break
            if group.queue in search.asked:
                continue
            for candidates, entries in group.by_list.items():
                if candidates in lists and entries[0][0] < search.best:
                    search.ask(group.queue)
                    break


def _ask_within_guarantee(search: NominationRound, entries: list[Entry], has_rivals: bool) -> None:
    for standing, eclass in entries:
        if search.best < standing:
            return
        # Finding that a class must borrow saves time only if there is another queue to turn to.
        if eclass.queue not in search.asked and not (
            (has_rivals or search.asked) and search.must_borrow(eclass)
        ):
            search.ask(eclass.queue)


def _ask_borrowers(search: NominationRound, entries: list[Entry]) -> None:
    for standing, eclass in entries:
        if search.best < standing + LEVEL:
            return
        if eclass.queue not in search.asked:
            search.ask(eclass.queue)
