"""Where to make room. A gang under a hard `same` needs it in one domain, so each is costed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from pipeline.core.model.nodes import PLENTY, Node
from pipeline.core.model.resources import Resources, bounded_by
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.workloads import Workload
from pipeline.core.queries import NodeFilter, Queries
from pipeline.explain.fixes.attempts import AttemptResult, Proposals
from pipeline.explain.fixes.changes import Change, size_of
from pipeline.explain.obstacles import Obstacle, filters_lacking_room, large_enough
from topics.events import Constraint
from topics.quantities import WHOLE
from topics.reasons import Reason

_Domain: TypeAlias = tuple[str | None, ...]


class Need(NamedTuple):
    """Room for more tasks of one pod set, in one domain."""

    node_filter: NodeFilter
    tasks: int
    nodes: Sequence[Node]
    """Those of the domain that are large enough, whatever their state."""
    labels: dict[str, str]
    """What puts a node in the domain."""


Planner: TypeAlias = Callable[[Need], tuple[dict[Change, int], int]]
"""Gives the changes that make the room, and how many tasks they leave without any."""


def in_cheapest_domain(attempt: AttemptResult, plan: Planner) -> Proposals:
    def planned(needs: list[Need]) -> tuple[int, dict[Change, int]]:
        changes: dict[Change, int] = {}
        left_over = 0
        for need in needs:
            attempt.budget.check()
            more, left = plan(need._replace(tasks=need.tasks * attempt.scale))
            changes |= {change: max(size, changes.get(change, 0)) for change, size in more.items()}
            left_over += left
        return left_over, changes

    for obstacle in attempt.obstacles:
        for together in _sharing_domains(attempt.pool, obstacle):
            plans = (
                each for each in map(planned, needs_by_domain(attempt.pool, obstacle, together)) if each[1]
            )
            yield from min(plans, key=lambda each: (each[0], size_of(each[1])), default=(0, {}))[1].items()


def _same(pod_set: PodSetInfo) -> tuple[Constraint, ...]:
    rules = {rule for rule in pod_set.constraints if rule.hard and rule.kind == "same"}
    return tuple(sorted(rules, key=lambda rule: (rule.label or "", rule.group or "")))


def _sharing_domains(pool: Queries, obstacle: Obstacle) -> Iterator[list[NodeFilter]]:
    """The filters that lack room, each with those of the pod sets that must be in its domain."""
    workload, reason = obstacle
    by_rules: defaultdict[tuple[Constraint, ...], list[NodeFilter]] = defaultdict(list)
    for node_filter in filters_lacking_room(pool, obstacle):
        by_rules[_same(node_filter.pod_set)].append(node_filter)
    yield from ([node_filter] for node_filter in by_rules.pop((), ()))
    for rules, filters in by_rules.items():
        listed = {node_filter.pod_set.index for node_filter in filters}
        for pod_set in () if workload.run else workload.shape.pod_sets:
            if pod_set.count and pod_set.index not in listed and _same(pod_set) == rules:
                filters += pool.node_filters(workload, pod_set, reason.flavor)[:1]
        yield filters


def needs_by_domain(pool: Queries, obstacle: Obstacle, filters: list[NodeFilter]) -> Iterator[list[Need]]:
    """What these pod sets lack in each domain. Without a hard `same`, the whole pool is one."""
    workload, reason = obstacle
    rules = _same(filters[0].pod_set)
    settled = [_settled_value(pool, workload, rule) for rule in rules]
    domains: defaultdict[_Domain, defaultdict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for number, node_filter in enumerate(filters):
        for node in large_enough(pool, node_filter):
            domain = tuple(_value(node, rule) for rule in rules)
            if None not in domain and all(
                fixed in (None, own) for fixed, own in zip(settled, domain, strict=True)
            ):
                domains[domain][number].append(node)
    wanted = [_with_rivals(node_filter, filters) for node_filter in filters]
    if not domains:
        domains[tuple(settled)] = defaultdict(list)
    for domain, nodes in domains.items():
        labels = {rule.label: value for rule, value in zip(rules, domain, strict=True) if rule.label and value}
        missing = [wanted[number] - _room(each, nodes[number]) for number, each in enumerate(filters)]
        if workload.run is not None or max(missing) <= 0:  # counting does not show what is wrong
            missing = [_tasks_missing(reason, node_filter.pod_set) for node_filter in filters]
        yield [
            Need(filters[number], tasks, nodes[number], labels)
            for number, tasks in enumerate(missing)
            if tasks > 0
        ]


def _value(node: Node, rule: Constraint) -> str | None:
    return node.name if rule.label is None else node.labels.get(rule.label)


def _settled_value(pool: Queries, workload: Workload, rule: Constraint) -> str | None:
    """The value that running co-tasks have fixed already."""
    tasks = workload.run.tasks.values() if workload.run else ()
    own = (pool.nodes[task.node] for task in tasks if task.node and rule in task.pod_set.constraints)
    nodes = pool.constraint_groups.get(rule.group, {}) if rule.group else own
    return min(filter(None, (_value(node, rule) for node in nodes)), default=None)


def _with_rivals(node_filter: NodeFilter, filters: list[NodeFilter]) -> int:
    """Its tasks, and those of any pod set that is as large and uses the same nodes."""
    alike = (other.pod_set for other in filters if other.key == node_filter.key)
    return sum(other.min_count for other in alike if bounded_by(node_filter.pod_set.request, other.request))


def _room(node_filter: NodeFilter, nodes: Sequence[Node]) -> int:
    pod_set = node_filter.pod_set
    most = most_per_node(pod_set)
    return sum(min(most, node.copies(pod_set)) for node in nodes if node_filter.accepts(node))


def _tasks_missing(reason: Reason, pod_set: PodSetInfo) -> int:
    return int(reason.missing or 1) if reason.code in ("no-room", "awaiting-room") else pod_set.min_count


def most_per_node(pod_set: PodSetInfo) -> int:
    kinds = ("unique", "max-per-node", "exclusive-host")
    return min(
        (rule.max or 1 for rule in pod_set.constraints if rule.hard and rule.kind in kinds), default=PLENTY
    )


def tasks_within(room: Resources, pod_set: PodSetInfo) -> int:
    """How many tasks these amounts hold on one node, going by totals and not by single devices."""
    fitting = (room.get(name, 0) // amount for name, amount in pod_set.request.items())
    return max(0, min(most_per_node(pod_set), room.get("pods", PLENTY) // WHOLE, *fitting))
