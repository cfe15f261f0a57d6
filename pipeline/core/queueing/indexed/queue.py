"""The scheduling queue in use. After each change in the pool it retries only the classes that may gain."""

from typing import Final

from pipeline.core.admission.plans import Planner
from pipeline.core.admission.requests import Admission
from pipeline.core.admission.search import find_admission, without_a_search
from pipeline.core.model.accounts import Account, Charges
from pipeline.core.model.nodes import Node
from pipeline.core.model.queues import Queue
from pipeline.core.model.workloads import Run, Workload
from pipeline.core.queueing.classes import EquivalenceClass
from pipeline.core.queueing.eligibility import WaitCondition
from pipeline.core.queueing.indexed.class_index import ClassIndex
from pipeline.core.queueing.indexed.depth import DepthLimit
from pipeline.core.queueing.indexed.hints import Hints
from pipeline.core.queueing.indexed.nomination import NominationRound, examine
from pipeline.core.queueing.indexed.selection import best_by_share, best_by_standing
from pipeline.core.queueing.indexed.standings import Standings
from pipeline.core.queueing.indexed.wait_lists import WaitList
from pipeline.core.queueing.reservations.passing import Passer
from pipeline.core.queueing.scheduling_queue import SchedulingQueue

# Most wait lists that a release opens close again with the next admission, so their classes are examined in
# place. If many lists stay open for many admissions, activating their classes is cheaper than rereading them.
_MANY_LISTS: Final = 64
_FEW_ADMISSIONS: Final = 64


class IndexedQueue(SchedulingQueue):
    def __init__(self, planner: Planner, wait_conditions: tuple[WaitCondition, ...], by_share: bool) -> None:
        super().__init__(planner, wait_conditions, by_share)
        self._index = ClassIndex()
        self._wait_lists = self._index.wait_lists
        self._hints = Hints()
        self._admissions = 0  # in this cycle
        self.context.cluster.on_growth = self._on_node_grew
        self._depth = DepthLimit(self.reservations, self._index)
        self._standings = Standings(self.context, self.backlogs, self._index)
        if by_share:
            self.context.tree.ranking.on_usage = self._standings.forget

    def add(self, workload: Workload, searches_now: bool = True) -> None:
        SchedulingQueue.add(self, workload, searches_now)
        if workload.queue.settings.user_share is not None:
            self._user_shares_changed(workload.queue)

    def remove(self, workload: Workload) -> None:
        SchedulingQueue.remove(self, workload)
        if workload.queue.settings.user_share is not None:
            self._user_shares_changed(workload.queue)
        backlog = self.backlogs.get(workload.queue)
        if backlog is not None and backlog.strict and backlog.in_order:
            self._index.activate(backlog.in_order[0][1])  # it was set aside while behind the head

    def _enter(self, eclass: EquivalenceClass) -> None:
        SchedulingQueue._enter(self, eclass)
        self._index.add(eclass)
        if self.by_share:
            self._standings.forget(eclass.queue)

    def _leave(self, eclass: EquivalenceClass) -> None:
        SchedulingQueue._leave(self, eclass)
        self._index.remove(eclass)
        if self._index.awaiting_a_pass:
            self._depth.moved[eclass.queue] = None

    def admission_with_victims(self, eclass: EquivalenceClass) -> Admission | None:
        if not self.reservations.held:
            return find_admission(eclass.head, eclass.plan, True)
        verdict = Passer(self.reservations, eclass).attempt(True)
        return verdict if isinstance(verdict, Admission) else None

    def best_admission(self) -> Admission | None:
        index, active = self._index, self._index.active
        for eclass in list(index.always_retried) if index.always_retried else ():
            index.activate(eclass)
        if index.awaiting_a_pass:
            self._depth.activate_fronts()
        self._admissions += 1
        opened = self._open_lists()
        if not opened and len(active.others) + len(active.borrowers) <= 1:
            entries = active.others or active.borrowers
            if not entries:
                return None
            eclass = entries[0][1]
            if not self.context.tree.reserving and not self.backlogs[eclass.queue].strict:
                return self._unopposed(eclass)
        search = NominationRound(self, index, self._hints, opened)
        if self.by_share:
            admission = best_by_share(self, search, self._standings, active, opened)
        else:
            index.borrowers.refresh()
            has_rivals = bool(opened) and len(self.backlogs) > 1
            admission = best_by_standing(search, dict.fromkeys([active, *opened]), has_rivals)
        search.update_index(activates_opened=self._admissions > _FEW_ADMISSIONS and len(opened) > _MANY_LISTS)
        return admission

    def _unopposed(self, eclass: EquivalenceClass) -> Admission | None:
        verdict = examine(eclass, self._hints, None)
        if isinstance(verdict, Admission):
            return verdict
        self._index.mark_unschedulable(eclass, verdict)
        return None

    def _open_lists(self) -> list[WaitList]:
        self.context.cluster.refresh()  # this can raise signals, which must not happen during a round
        return self._wait_lists.opened()

    def admit_at_once(self, workload: Workload) -> Admission | None:
        """In a pool with room most submissions start this way, and never join a class."""
        queue, index, backlog = workload.queue, self._index, self.backlogs.get(workload.queue)
        if self.by_share or self.context.tree.reserving or queue.settings.order == "greedy":
            return None
        has_rivals = index.always_retried or index.active.others or index.active.borrowers
        if has_rivals or (backlog and backlog.classes):
            return None
        if self._with_right and not self.passes.is_idle():
            return None
        if self.why_ineligible(workload) or (self._wait_lists.by_signal and self._open_lists()):
            return None
        admission = without_a_search(workload, self.planner.plan(workload), None)
        return None if admission is None or admission.level else admission

    def on_admitted(self, run: Run) -> None:
        SchedulingQueue.on_admitted(self, run)
        if self.class_of:
            self._usage_changed(run.workload.queue)

    def on_released(self, run: Run, charges: Charges) -> None:
        SchedulingQueue.on_released(self, run, charges)
        if not self.class_of:
            return
        self._usage_changed(run.workload.queue)
        for account, _ in charges if self._wait_lists.by_signal else ():
            level: Account | None = account
            while level is not None:
                self._wait_lists.may_have_risen(level)
                level = level.parent

    def _usage_changed(self, queue: Queue) -> None:
        self._index.borrowers.usage_changed(queue)
        if queue.settings.user_share is not None:
            self._user_shares_changed(queue)

    def _user_shares_changed(self, queue: Queue) -> None:
        """Each user's limit depends on what the queue holds, and on who else waits."""
        for signal in self._hints.user_shares[queue]:
            self._wait_lists.may_have_risen(signal)

    def _on_node_grew(self, node: Node) -> None:
        for feasible in self.context.feasibility.node_grew(node):
            self._wait_lists.may_have_risen(feasible)
            self._wait_lists.may_have_risen(feasible.gains)

    def on_size_changed(self) -> None:
        SchedulingQueue.on_size_changed(self)
        self._standings.clear()

    def on_quota_changed(self) -> None:
        SchedulingQueue.on_quota_changed(self)
        self._standings.clear()
        self._hints.quota_changes.count += 1
        for signal in self._wait_lists.by_signal:
            self._wait_lists.may_have_risen(signal)
        for queue in self.backlogs:
            self._index.borrowers.usage_changed(queue)
        # A hint that passes through a lending limit rests on the old amounts.
        for eclass in self.classes() if self.context.tree.has_lending_limits else ():
            self._index.reset(eclass)

    def on_cycle_ended(self) -> None:
        SchedulingQueue.on_cycle_ended(self)
        self._admissions = 0
        if self.by_share:
            self._standings.clear()
        self._wait_lists.unwatch_unused()
