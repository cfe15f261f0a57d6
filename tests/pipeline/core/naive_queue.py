"""The reference for `IndexedQueue`: at every turn it examines every class, by the full search, on all nodes."""

from pipeline.core.admission.requests import Admission
from pipeline.core.admission.search import full_search
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.queueing.classes import shortest_first
from pipeline.core.queueing.fair_sharing import present_share, standing_with
from pipeline.core.queueing.reservations.backfill import awaits_a_pass
from pipeline.core.queueing.reservations.passing import Passer
from pipeline.core.queueing.reservations.planning import is_due
from pipeline.core.queueing.scheduling_queue import SchedulingQueue
from topics.events import Tasks


class NaiveQueue(SchedulingQueue):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        # A request for nothing could go anywhere, so no node is left out of the indexes.
        self.context.cluster.expect(PodSetInfo("", Tasks(), 0, 0, 0))

    def admission_with_victims(self, eclass):
        verdict = Passer(self.reservations, eclass).attempt(True, full_search)
        return verdict if isinstance(verdict, Admission) else None

    def best_admission(self):
        offers = [found for queue in self.backlogs if (found := list(self.admissions_of(queue)))]
        if not offers:
            return None
        if self.by_share:
            return fairest(self.context, [admissions[0] for admissions in offers], -1, self.most_borrowers())
        offers.sort(key=lambda admissions: standing(admissions[0]))
        best = offers[0][0]
        for admissions in offers if best.level else ():
            is_same_tier = admissions[0].workload.queue.tier == best.workload.queue.tier
            if is_same_tier and any(not each.level for each in admissions):
                return admissions[0]
        return best

    def admissions_of(self, queue):
        positions = sorted(eclass.position for eclass in self.backlogs[queue].classes.values())
        if queue.settings.order == "strict-fifo":
            del positions[1:]
        elif (
            positions
            and queue.settings.backfill == "shortest-first"
            and is_due(self.context, positions[0][1].head)
        ):
            positions[1:] = sorted(positions[1:], key=shortest_first)
        for _, eclass in positions:
            if not awaits_a_pass(self.reservations, eclass):
                verdict = Passer(self.reservations, eclass).attempt(eclass.may_evict, full_search)
                if isinstance(verdict, Admission):
                    yield verdict


def fairest(context, admissions, level, most_borrowers):
    """Siblings compare their winners, from the leaves up. `level` counts back along a queue's path."""
    if len(admissions) == 1:
        return admissions[0]
    branches = {}
    for admission in admissions:
        branches.setdefault(admission.workload.queue.path[level], []).append(admission)
    winners, borrowers = {}, {}
    for queue, branch in branches.items():
        winner = fairest(context, branch, level - 1, most_borrowers)
        stands = standing_with(context, winner.workload.rank(), winner.amounts(), queue)
        winners[stands] = winner
        if stands[1]:
            borrowers[stands] = queue.settings.tier, present_share(context, queue)
    lowest = sorted(borrowers.values())[:most_borrowers]
    return winners[min(each for each in winners if each not in borrowers or borrowers[each] in lowest)]


def standing(admission):
    return admission.workload.queue.tier, admission.level, admission.workload.rank()
