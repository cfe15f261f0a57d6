"""Who starts next. The best of the queues' nominees wins, and most queues need not be asked for theirs."""

from typing import Final

from pipeline.core.admission.bids import Start
from pipeline.core.ordering.gates import Gate
from pipeline.core.ordering.lines import LEVEL, Entry, Line
from pipeline.core.ordering.polls import Poll, examine
from pipeline.core.ordering.rosters import Roster
from pipeline.core.ordering.tournament import fairest
from pipeline.core.pool import Pool

# Most gates that a release opens close again with the next admission, so their lines are examined where
# they stand. Many gates that stay open are cheaper emptied than read at every admission.
_MANY_GATES: Final = 64
_FEW_ADMISSIONS: Final = 4


def next_start(pool: Pool, admissions: int) -> Start | None:
    """`admissions` is how many this cycle has made, which affects only the speed."""
    agenda = pool.agenda
    gates, awake = agenda.open_gates(), agenda.awake
    if not gates and len(awake.unfiled) + len(awake.filed) <= 1:
        entries = awake.unfiled or awake.filed
        if not entries:
            return None
        line = entries[0][1]
        if not pool.tree.reserving and not agenda.queues[line.queue].strict:
            return _unopposed(pool, line)
    poll = Poll(pool, gates)
    start = _by_share(pool, poll, gates) if pool.goes_by_share() else _by_standing(pool, poll, gates)
    poll.update_agenda(empties_gates=admissions > _FEW_ADMISSIONS and len(gates) > _MANY_GATES)
    return start


def _unopposed(pool: Pool, line: Line) -> Start | None:
    verdict = examine(pool, line, None)
    if isinstance(verdict, Start):
        return verdict
    pool.agenda.park(line, verdict)
    return None


def _by_share(pool: Pool, poll: Poll, gates: list[Gate]) -> Start | None:
    queues = {line.queue: None for _, line in pool.agenda.awake.unfiled + pool.agenda.awake.filed}
    queues.update({queue: None for gate in gates for queue in gate.by_queue})
    for queue in queues:
        poll.ask(queue)
    return fairest(pool, [poll.start_of(nominee) for nominee in poll.nominees]) if poll.nominees else None


def _by_standing(pool: Pool, poll: Poll, gates: list[Gate]) -> Start | None:
    """A line's entry, at the level that it might have, is the best that it could do."""
    pool.agenda.margins.review()
    rosters: dict[Roster, None] = dict.fromkeys([pool.agenda.awake, *gates])
    _ask_by_files(poll, rosters)
    has_rivals = bool(gates) and len(pool.agenda.queues) > 1
    for entries in sorted([roster.unfiled for roster in rosters if roster.unfiled]):
        _ask_within_guarantee(poll, entries, has_rivals)
    if poll.best > LEVEL // 2:  # nobody of the first tier starts without borrowing
        for entries in sorted([each for roster in rosters for each in (roster.filed, roster.unfiled) if each]):
            _ask_borrowers(poll, entries)
    if not poll.nominees:
        return None
    best = min(poll.nominees)
    if best[1]:
        # Among borrowers, a queue goes first if later work of its own could start within its guarantee.
        rivals = sorted([nominee for nominee in poll.nominees if nominee[2].queue.tier == best[2].queue.tier])
        for rival in rivals if len(rivals) > 1 else ():
            if poll.is_owed(rival[2].queue):
                return poll.start_of(rival)
    return poll.start_of(best)


def _ask_by_files(poll: Poll, rosters: dict[Roster, None]) -> None:
    """Ask the queues that have come by a margin which one of their lines here lacked."""
    margins = {margin: None for roster in rosters for margin in roster.margins if margin.listed}
    for listed in sorted([margin.listed for margin in margins]):
        for standing, _, file in listed:
            if poll.best < standing:
                break
            if file.queue in poll.asked:
                continue
            for roster, entries in file.by_roster.items():
                if roster in rosters and entries[0][0] < poll.best:
                    poll.ask(file.queue)
                    break


def _ask_within_guarantee(poll: Poll, entries: list[Entry], has_rivals: bool) -> None:
    for standing, line in entries:
        if poll.best < standing:
            return
        # Finding that a line must borrow pays only if there is another queue to turn to.
        if line.queue not in poll.asked and not ((has_rivals or poll.asked) and poll.must_borrow(line)):
            poll.ask(line.queue)


def _ask_borrowers(poll: Poll, entries: list[Entry]) -> None:
    for standing, line in entries:
        if poll.best < standing + LEVEL:
            return
        if line.queue not in poll.asked:
            poll.ask(line.queue)
