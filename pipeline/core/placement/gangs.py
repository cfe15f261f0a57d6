"""Placing a whole gang or nothing. Nothing stays booked: the answer says where each task would go."""

from typing import Final

from pipeline.core.model.resources import bounded_by
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.signals import QueueingHint
from pipeline.core.placement.candidates import Candidates
from pipeline.core.placement.cluster import Cluster
from pipeline.core.placement.constraints import copies_within, counting_rules, is_per_node, value_of
from pipeline.core.placement.failures import Failure, Search, remember
from pipeline.core.placement.feasible import FeasibleNodes
from pipeline.core.placement.members import Binding, Bindings, ExcludedNodes, GangMember
from pipeline.core.placement.packing import Packer
from pipeline.core.placement.search import place_in_domains
from pipeline.core.placement.stages import join_groups, open_rules

__all__ = [
    "Binding",
    "Bindings",
    "ExcludedNodes",
    "GangMember",
    "awaited_room",
    "can_place",
    "needs_only_room",
    "place",
    "place_one",
]

_BEST_NODES: Final = 64


def needs_only_room(member: GangMember) -> bool:
    """Whether counting the room is enough to tell if this member alone can be placed."""
    return not (member.pod_set.constraints or member.preferences.hosts or member.preferences.racks)


def place(cluster: Cluster, members: list[GangMember], excluded: ExcludedNodes) -> Bindings | None:
    """The answer depends only on the pool's facts.

    It is exact whatever the budget for one pod set whose hard constraints are `same` and limits per node, so
    such a pod set stays unplaceable until a node gains room. Queueing hints rely on that.
    """
    if len(members) == 1 and needs_only_room(member := members[0]):
        if member.count == 1 and excluded is None:
            return place_one(cluster, member.pod_set, member.feasible)
        if member.count == 1 or cluster.scorer.fills_nodes:
            return _filling(cluster, member, excluded)
    return _place(cluster, members, excluded, any_will_do=False)


def place_one(cluster: Cluster, pod_set: PodSetInfo, feasible: FeasibleNodes) -> Bindings | None:
    """A lone task with no constraints or preferences."""
    node = feasible.best()
    if node is None:
        return None
    return {pod_set.index: [(node, cluster.scorer.devices(node, pod_set) if pod_set.devices else ())]}


def awaited_room(cluster: Cluster, members: list[GangMember]) -> list[QueueingHint]:
    """One of these must be reached before the gang can be placed. Empty if that is not known.

    It never searches, and relies on what the last `place` has found.
    """
    if (lacking := _lacking_by_count(members)) is not None:
        return [lacking]
    failure = cluster.failures.get(_as_search(cluster, members, any_will_do=False))
    if failure is None or not failure.needs_room:
        return []
    return [member.feasible.gains.next_hint() for member in members]


def _place(
    cluster: Cluster, members: list[GangMember], excluded: ExcludedNodes, any_will_do: bool
) -> Bindings | None:
    if not members:
        return {}
    if _lacking_by_count(members) is not None:
        return None
    search = None if excluded is not None or cluster.simulations else _as_search(cluster, members, any_will_do)
    if search is not None and (failure := cluster.failures.get(search)) is not None:
        cluster.steps += failure.steps
        return None
    joined = join_groups(cluster, members)
    if joined is None:
        return None
    packer = Packer(cluster, joined, excluded, any_will_do)
    bindings = _search(packer, joined)
    if bindings is None and search is not None:
        needs_room = packer.was_thorough() and all(_only_room_helps(cluster, member) for member in members)
        remember(cluster.failures, search, Failure(packer.steps(), needs_room))
    return bindings


def _as_search(cluster: Cluster, members: list[GangMember], any_will_do: bool) -> Search:
    asked = [(m.pod_set, m.feasible, m.count, m.preferences.hosts, m.preferences.racks) for m in members]
    return (any_will_do, cluster.scorer.revision, *asked)


def _only_room_helps(cluster: Cluster, member: GangMember) -> bool:
    """The loss of a node can help `balanced`, and a task that ends anywhere can help its group."""
    hard = [rule for rule in member.pod_set.constraints if rule.hard]
    return not any(rule.kind == "balanced" or (rule.group and rule.group in cluster.groups) for rule in hard)


def can_place(cluster: Cluster, member: GangMember, excluded: ExcludedNodes) -> bool:
    """Whether `place` would place this pod set alone. Where counting can tell, it stops at the first room."""
    per_node = counting_rules(member.pod_set)
    if not all(map(is_per_node, per_node)):
        if _fits_on_the_best_nodes(cluster, member, excluded):
            return True
        return _place(cluster, [member], excluded, any_will_do=True) is not None
    joined = join_groups(cluster, [member])
    if joined is None:
        return False
    labels = list(dict.fromkeys([rule.label for rule in open_rules(cluster, joined) if rule.hard]))
    room: dict[tuple[str | None, ...], int] = {}
    for node in joined[0].feasible.ranked(again=False):
        domain = tuple([value_of(node, label) for label in labels])
        if None not in domain and (excluded is None or not excluded(node)):
            room[domain] = room.get(domain, 0) + copies_within(cluster, node, member.pod_set, per_node)
            if room[domain] >= member.count:
                return True
    return False


def _fits_on_the_best_nodes(cluster: Cluster, member: GangMember, excluded: ExcludedNodes) -> bool:
    """A small pod set usually does, which saves counting a large cluster for each of a gang's pod sets."""
    if len(cluster.nodes) < 4 * _BEST_NODES or member.count > _BEST_NODES // 4:
        return False
    joined = join_groups(cluster, [member])
    if joined is None or not open_rules(cluster, joined):
        return False
    packer = Packer(cluster, joined, excluded, any_will_do=True)
    packer.most_nodes = _BEST_NODES
    return _search(packer, joined) is not None


def _lacking_by_count(members: list[GangMember]) -> QueueingHint | None:
    """Each pod set needs room for its own tasks, and for those of any as large that may use the same nodes."""
    needs: dict[FeasibleNodes, int] = {}
    for member in members:
        request, key = member.pod_set.request, member.feasible.filter.key
        rivals = [member] if member.pod_set.exclusive else members
        tasks = [
            r.count for r in rivals if r.feasible.filter.key == key and bounded_by(request, r.pod_set.request)
        ]
        needs[member.feasible] = max(needs.get(member.feasible, 0), sum(tasks))
    for each in sorted(needs, key=lambda each: -needs[each]):
        if each.value(needs[each]) < needs[each]:
            return each, needs[each]
    return None


def _filling(cluster: Cluster, member: GangMember, excluded: ExcludedNodes) -> Bindings | None:
    """One task needs no simulation, and nor do several if the best node stays the best until it is full."""
    pod_set = member.pod_set
    bindings: list[Binding] = []
    for node in Candidates(cluster, member, False, ()).anywhere():
        if excluded is not None and excluded(node):
            continue
        tasks = min(node.copies(pod_set), member.count - len(bindings))
        cluster.steps += tasks
        if pod_set.devices:
            own = []
            for _ in range(tasks):
                own.append(cluster.scorer.devices(node, pod_set))
                node.book(pod_set, own[-1], 1)
            for devices in own:
                node.book(pod_set, devices, -1)
            bindings += [(node, devices) for devices in own]
        else:
            bindings += [(node, ())] * tasks
        if len(bindings) == member.count:
            return {pod_set.index: bindings}
    return None


def _search(packer: Packer, members: list[GangMember]) -> Bindings | None:
    cluster = packer.cluster
    cluster.begin_simulation()
    try:
        if rules := open_rules(cluster, members):
            return place_in_domains(packer, members, rules)
        bindings = packer.book(members, packer.new_budget(cluster.placement_steps))
        if bindings is not None:
            packer.unbook(members, bindings)
        return bindings
    finally:
        cluster.end_simulation()
        cluster.steps += packer.steps()
