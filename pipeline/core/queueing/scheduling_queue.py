"""The scheduling queue of a pool, as in kube-scheduler: it holds all waiting work and says who starts next.

`lifecycle` only reports what has happened, through the `on_` methods. What to examine again because of it is
up to the implementation: `IndexedQueue` examines as little as it can, and the tests' reference everything.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator

from pipeline.core.admission.plans import Planner
from pipeline.core.admission.requests import Admission
from pipeline.core.model._gil import let_threads_run
from pipeline.core.model.accounts import Charges
from pipeline.core.model.queues import Queue
from pipeline.core.model.resources import dominant_share
from pipeline.core.model.windows import reach_of
from pipeline.core.model.workloads import Run, Workload
from pipeline.core.queueing.classes import Backlog, EquivalenceClass
from pipeline.core.queueing.eligibility import WaitCondition
from pipeline.core.queueing.preemption_passes import PreemptionPasses
from pipeline.core.queueing.reservations.book import ReservationBook
from topics.reasons import Reason, reason
from topics.times import format_time


class SchedulingQueue:
    def __init__(self, planner: Planner, wait_conditions: tuple[WaitCondition, ...], by_share: bool) -> None:
        self.planner = planner
        self.context = planner.context
        self.by_share = by_share  # queues take turns by their shares, and not by the rank of their work
        self.backlogs: dict[Queue, Backlog] = {}
        self.class_of: dict[Workload, EquivalenceClass] = {}
        self.ineligible: dict[Workload, None] = {}
        self.reservations = ReservationBook(self.context, self.backlogs, self.class_of)
        self.layout = 0  # rises with every node change, which may alter what an empty pool could hold
        self._wait_conditions = wait_conditions
        self.passes = PreemptionPasses(planner)
        self._all_may_evict = False  # True while the pool is small, and `passes` has no say
        self._with_right = 0  # how many classes have a right to evict

    def why_ineligible(self, workload: Workload) -> Reason | None:
        for condition in self._wait_conditions:
            if (why := condition(workload)) is not None:
                return why
        return None

    def add(self, workload: Workload, searches_now: bool = True) -> None:
        """To change a workload's priority, queue, estimate or eligibility, remove it and add it again.

        Without `searches_now`, it looks for victims only in the next pass, unless the pool is small.
        """
        let_threads_run()
        if self.why_ineligible(workload) is not None:
            self.ineligible[workload] = None
            return
        eclass, rank = self._class_for(workload), workload.rank()
        if eclass.members and rank < eclass.order:
            self._leave(eclass)
        eclass.add(rank, workload)
        self.class_of[workload] = eclass
        if rank == eclass.order:
            self._enter(eclass)
        if eclass.has_right:
            self.passes.has_changed = True
            if searches_now:
                self.passes.enqueue(eclass)

    def remove(self, workload: Workload) -> None:
        eclass = self.class_of.pop(workload, None)
        if eclass is None:
            del self.ineligible[workload]
            return
        self.passes.has_changed = True
        if eclass.head is not workload:
            eclass.remove(workload.rank())
            return
        self._leave(eclass)
        eclass.remove(eclass.order)
        if eclass.members:
            self._enter(eclass)
        else:
            del self.backlogs[eclass.queue].classes[eclass.key]
            self._with_right -= eclass.has_right

    def classes(self) -> Iterator[EquivalenceClass]:
        for backlog in self.backlogs.values():
            yield from backlog.classes.values()

    def next_admission(self) -> Admission | None:
        if not self._with_right:
            return self.best_admission()
        if self.is_small() != self._all_may_evict:
            self._all_may_evict = not self._all_may_evict
            for eclass in self.classes():
                self._leave(eclass)
                eclass.may_evict, eclass.missing_headroom = eclass.has_right and self._all_may_evict, []
                self._enter(eclass)
        if self._all_may_evict:
            return self.best_admission()
        self.passes.begin_if_due(self.backlogs.values())
        return self.passes.first(self.best_admission(), self._search_for_victims)

    def admission_with_victims(self, eclass: EquivalenceClass) -> Admission | None:
        """For the head of one class, evicting others if need be, and if reservations allow it."""
        raise NotImplementedError

    def best_admission(self) -> Admission | None:
        """Each queue nominates its first workload that can start, and the best nominee wins.

        By share, siblings compare `fair_sharing.standings` from the leaves up. Otherwise the lowest tier,
        borrow level and rank wins. Among borrowers, a queue goes first if it has work that need not borrow.
        """
        raise NotImplementedError

    def admit_at_once(self, workload: Workload) -> Admission | None:
        """For a workload that is not added yet: its admission, if that is certain to be the next one."""
        return None

    def on_admitted(self, run: Run) -> None:
        """A run has been charged, or its priority or estimate has changed."""
        self.passes.has_changed = True

    def on_released(self, run: Run, charges: Charges) -> None:
        """A run has given back some of these accounts."""
        self.passes.has_changed = True

    def on_node_changed(self) -> None:
        self.layout += 1
        self.reservations.pool_changed()
        self.passes.has_changed = True

    def on_quota_changed(self) -> None:
        """Quotas given as percentages or weights have changed with the nodes."""
        self.reservations.quotas_changed()

    def on_size_changed(self) -> None:
        """The pool has grown or shrunk, which changes every dominant share."""
        for backlog in self.backlogs.values():
            for eclass in backlog.classes.values() if backlog.greedy else ():
                self._leave(eclass)
                self._order_greedily(eclass)
                self._enter(eclass)

    def on_windows_changed(self, workloads: list[Workload]) -> None:
        """Other nodes are closed to these now. Their classes are made anew, since their hints are stale."""
        for old in dict.fromkeys(map(self.class_of.get, workloads)):
            if old is not None:
                new = EquivalenceClass(old.key, self.planner.plan(old.head), old.has_right)
                new.may_evict, new.greedy_order = old.may_evict, old.greedy_order
                self._leave(old)
                new.take_over(old)
                self.backlogs[new.queue].classes[new.key] = new
                self.class_of.update(dict.fromkeys(new.members.values(), new))
                self._enter(new)
                if new.has_right:
                    self.passes.has_changed = True
                    self.passes.enqueue(new)

    def on_protection_ended(self) -> None:
        """A run has had its `min_runtime`."""
        self.passes.has_changed = True

    def on_cycle_ended(self) -> None:
        """Nothing more can start until the next event or timer."""
        if self.context.tree.preempts or self.passes.progress is not None:
            self.passes.end_cycle(
                is_needed=self._with_right > 0 and not (self.is_small() or self.context.config.paused)
            )

    def is_small(self) -> bool:
        most = self.context.config.search.small_pool
        return most is None or (len(self.class_of) <= most and self.context.runs.count <= most)

    def most_borrowers(self) -> int | None:
        """How many siblings whose nominees would borrow are compared, from the lowest tier and share.

        Any that tie with the last are too, or one of them might never be. Each has to be placed first.
        Without nodes that costs little, and all are compared, as in Kueue.
        """
        is_bounded = self.context.placement.binds_nodes and not self.is_small()
        return self.context.config.search.fair_share_nominees if is_bounded else None

    def postponed_eviction(self, workload: Workload) -> Reason | None:
        """Why it waits although it could start by evicting, if settling or a large pool is the cause."""
        eclass, progress = self.class_of.get(workload), self.passes.progress
        if eclass is None or not eclass.queue.preempts or self.context.config.paused:
            return None
        if eclass.has_right and self.is_small():
            return None
        self.planner.is_patient = False
        admission = self._search_for_victims(eclass)
        self.planner.is_patient = True
        if admission is None or not admission.victims:
            return None
        if workload.has_evicted:
            detail = "it has evicted before, and may not again until work ends in its tree"
            return reason("eviction-postponed", detail=detail)
        if self._search_for_victims(eclass) is not None:
            detail = "in a large pool it looks for victims only in passes"
        else:
            detail = "in a large pool it waits for victims that lose less work"
            if self.context.config.search.fair_share_margin and "fair-share" in admission.victims.values():
                detail += ", or whose queue's share is further above its own"
        return reason(
            "eviction-postponed", detail=detail, until=format_time(progress.due) if progress else None
        )

    def _search_for_victims(self, eclass: EquivalenceClass) -> Admission | None:
        backlog = self.backlogs[eclass.queue]
        if backlog.strict and backlog.in_order[0][1] is not eclass:
            return None
        return self.admission_with_victims(eclass)

    def _class_for(self, workload: Workload) -> EquivalenceClass:
        queue = workload.queue
        has_right = queue.preempts and not workload.has_evicted and workload.submission.preempts
        # Everything that can decide whether a workload starts must be in the key, apart from its rank.
        key = (
            workload.shape.key,
            has_right,
            workload.submission.user if queue.by_user else None,
            self.context.predictions.likeness(workload) if self.context.tree.reserving else None,
            workload.avoided_nodes(),
            reach_of(workload) if self.context.windows.of_some_nodes else None,
        )
        backlog = self.backlogs.get(queue)
        if backlog is None:
            backlog = self.backlogs[queue] = Backlog(queue)
        eclass = backlog.classes.get(key)
        if eclass is None:
            eclass = backlog.classes[key] = EquivalenceClass(key, self.planner.plan(workload), has_right)
            eclass.may_evict = has_right and self._all_may_evict
            self._with_right += has_right
            if self.by_share:
                backlog.note(eclass.plan)
            if backlog.greedy:
                self._order_greedily(eclass)
        return eclass

    def _order_greedily(self, eclass: EquivalenceClass) -> None:
        shape = eclass.plan.shape
        eclass.greedy_order = (not shape.pinned, -dominant_share(shape.total, self.context.tree.size))

    def _enter(self, eclass: EquivalenceClass) -> None:
        """List a class under its new head."""
        eclass.find_head()
        backlog = self.backlogs[eclass.queue]
        if backlog.has_head:
            insort(backlog.in_order, eclass.position)

    def _leave(self, eclass: EquivalenceClass) -> None:
        """Take a class out of every sorted list, before its head or order changes."""
        backlog = self.backlogs[eclass.queue]
        if backlog.has_head:
            del backlog.in_order[bisect_left(backlog.in_order, eclass.position)]
