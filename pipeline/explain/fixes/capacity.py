"""Remedies that add capacity: repaired nodes, new nodes, and containers."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Final, TypeAlias

from msgspec.structs import replace

from pipeline.core.model.labels import selects, untolerated
from pipeline.core.model.nodes import Node, device_count
from pipeline.core.model.resources import Resources, add
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.workloads import Workload
from pipeline.core.queries import NodeFilter, Queries
from pipeline.explain.fixes.attempts import AttemptResult, Proposals
from pipeline.explain.fixes.changes import Change, Draft, event_change
from pipeline.explain.fixes.domains import Need, in_cheapest_domain, needs_by_domain, tasks_within
from pipeline.explain.fixes.policy import config_change
from pipeline.explain.obstacles import Obstacle, large_enough
from topics.events import ContainerAllocated, NodeChanged, Quantities
from topics.quantities import WHOLE, is_device, to_numbers
from topics.reasons import reason
from topics.selectors import Requirement
from topics.words import amounts, counted

_MOST_ADDED: Final = 2000
_MOST_FILTERS: Final = 32
_Size: TypeAlias = tuple[tuple[str, int], ...]


def repaired_nodes(attempt: AttemptResult) -> Proposals:
    return in_cheapest_domain(attempt, _cheapest_repairs)


def _cheapest_repairs(need: Need) -> tuple[dict[Change, int], int]:
    """Full nodes come last, for a fix that also ends their work."""
    pod_set, missing = need.node_filter.pod_set, need.tasks
    options = []
    for node in need.nodes:
        if repairs := _repairs_of(node, need.node_filter):
            used = node.used() | {"pods": node.load * WHOLE}
            room = tasks_within(
                {name: amount - used.get(name, 0) for name, amount in node.usable.items()}, pod_set
            )
            present = min(room, node.copies(pod_set)) if need.node_filter.accepts(node) else 0
            options.append((room - present, node, repairs))
    options.sort(key=lambda each: (-min(each[0], need.tasks) / len(each[2]), each[1].load))
    changes: dict[Change, int] = {}
    hoped_for = 0
    for gain, _, repairs in options:
        if missing <= hoped_for:
            break
        changes |= dict.fromkeys(repairs, 1)
        missing -= gain
        hoped_for += not gain
    return changes, max(0, missing)


def every_repair(attempt: AttemptResult) -> list[Change]:
    nodes = ((node, each) for each in _every_filter(attempt) for node in large_enough(attempt.pool, each))
    return list(dict.fromkeys(change for node, each in nodes for change in _repairs_of(node, each)))


def _every_filter(attempt: AttemptResult) -> Iterator[NodeFilter]:
    for pod_set in attempt.workload.shape.pod_sets:
        yield from attempt.pool.node_filters(attempt.workload, pod_set) if pod_set.count else ()


def _repairs_of(node: Node, node_filter: NodeFilter) -> list[Change]:
    return [dataclasses.replace(change, kind="repair") for change in _repairs(node, node_filter)]


def _repairs(node: Node, node_filter: NodeFilter) -> Iterator[Change]:
    name = node.name
    if node.state != "ready":
        by_state = {"cordoned": "uncordon node", "draining": "stop draining node"}
        words = by_state.get(node.state, "bring back node")
        yield event_change(words, name, NodeChanged(node=name, state="ready"))
    if node_filter.untolerated_on(node) is not None:
        kept = tuple(taint for taint in node.taints if untolerated([taint], node_filter.tolerations) is None)
        keys = ", ".join(taint.key for taint in node.taints if taint not in kept)
        yield event_change(f"remove the taint {keys} from node", name, NodeChanged(node=name, taints=kept))
    if node.unhealthy and node_filter.pod_set.devices:
        yield event_change("repair the devices of node", name, NodeChanged(node=name, unhealthy_devices=()))
    if node.blacklisted:
        yield config_change(
            "switch off the blacklist",
            lambda config: replace(config, blacklist=replace(config.blacklist, failures=None)),
        )


def more_nodes(attempt: AttemptResult) -> Proposals:
    """The size that takes the fewest new nodes, and then wastes the least."""
    pool = attempt.snapshot.scheduler.queries
    templates = cache(partial(_templates, pool))

    def plan(need: Need) -> tuple[dict[Change, int], int]:
        node_filter = need.node_filter
        if node_filter.pinned is not None:
            return {_larger_node(pool, node_filter, node_filter.pinned): need.tasks}, 0
        options = (
            (min(_MOST_ADDED, -(-tasks // tasks_within(size, node_filter.pod_set))), len(size), change)
            for change, size, tasks in _node_options(pool, need, templates(node_filter))
        )
        count, _, best = min(options, key=lambda each: (*each[:2], each[2].cost))
        return {best: count}, 0

    return in_cheapest_domain(attempt, plan)


def every_new_node(attempt: AttemptResult) -> list[Change]:
    """Each size in each domain, those that lack the least first."""
    pool, obstacle = attempt.snapshot.scheduler.queries, Obstacle(attempt.workload, reason("no-joint-room"))
    filters = list(islice((each for each in _every_filter(attempt) if each.pinned is None), _MOST_FILTERS))
    needs = [
        need for each in filters for found in needs_by_domain(attempt.pool, obstacle, [each]) for need in found
    ]
    templates = cache(partial(_templates, pool))
    needs.sort(key=lambda need: need.tasks)
    # A flavor may have no node yet in a domain where another flavor's nodes take the other pod sets.
    domains = {tuple(need.labels.items()): need.labels for need in needs if need.labels}.values()
    needs += [
        Need(each, each.pod_set.min_count, (), labels)
        for each in filters
        for labels in domains
        if labels.keys() <= {rule.label for rule in each.pod_set.constraints}
    ]
    options = (option for need in needs for option in _node_options(pool, need, templates(need.node_filter)))
    return list(dict.fromkeys(change for change, _, _ in options))


def _templates(
    pool: Queries, node_filter: NodeFilter, nodes: Iterable[Node] | None = None
) -> dict[_Size, Node]:
    """The first node of each size that would suit a task."""
    found: dict[_Size, Node] = {}
    for node in large_enough(pool, node_filter) if nodes is None else nodes:
        if node.name in pool.nodes and node_filter.accepts(node):
            found.setdefault(tuple(node.allocatable.items()), node)
    return found


def _node_options(
    pool: Queries, need: Need, templates: dict[_Size, Node]
) -> Iterator[tuple[Change, Resources, int]]:
    """Each kind of node that could be added, its size, and how many tasks such nodes must take."""
    node_filter, pod_set = need.node_filter, need.node_filter.pod_set
    own = _templates(pool, node_filter, need.nodes)
    labels = {key: value for key, value in need.labels.items() if value not in pool.nodes}
    on_one_node = labels != need.labels or any(
        rule.hard and rule.kind == "same" and not rule.label for rule in pod_set.constraints
    )
    # A new node cannot join a domain that is a single node, so it must hold every task.
    tasks, least = (pod_set.min_count,) * 2 if on_one_node else (need.tasks, 1)
    if labels and need.nodes:
        beside = need.nodes[0].labels
        where = {key: beside[key] for key in pool.config.topology if key in beside} | labels
    else:
        where = labels
    alike = [node for node in (templates | own).values() if tasks_within(node.allocatable, pod_set) >= least]
    for like in alike:
        inherited = like.labels | (labels if like in own.values() else where)
        yield _new_nodes(pool, node_filter, like.allocatable, inherited, like), like.allocatable, tasks
    if not alike:
        size = {name: amount * least for name, amount in _task_size(pod_set).items()}
        yield _new_nodes(pool, node_filter, size, where, None), size, tasks


def _task_size(pod_set: PodSetInfo) -> Resources:
    request = pod_set.request.items()
    return {name: device_count(amount) * WHOLE if is_device(name) else amount for name, amount in request}


def _new_nodes(
    pool: Queries, node_filter: NodeFilter, size: Resources, inherited: dict[str, str], like: Node | None
) -> Change:
    pod_set = node_filter.pod_set
    labels = _labels(
        pool, node_filter, {key: value for key, value in inherited.items() if value not in pool.nodes}
    )
    apart = [rule.label for rule in pod_set.constraints if rule.hard and rule.label and rule.kind != "same"]

    def apply(draft: Draft, count: int) -> None:
        for _ in range(min(count, _MOST_ADDED)):
            name = draft.new_name("node")
            own = labels | dict.fromkeys(apart, name)
            draft.events.append(NodeChanged(node=name, allocatable=_as_quantities(size), labels=own or None))

    def words(count: int) -> str:
        text = f"add {counted(min(count, _MOST_ADDED), 'node')}{f' like {like.name}' if like else ''}"
        text += f" with {amounts(to_numbers(size))}" if size else ""
        if shared := [key for key in _labels(pool, node_filter, {}) if key in labels and key not in apart]:
            text += f", labelled {', '.join(f'{key}={labels[key]}' for key in shared)}"
        return text + (f", each in a new {' and '.join(apart)}" if apart else "")

    key = ("nodes", tuple(size.items()), tuple(labels.items()), tuple(apart))
    cost = min((size[name] / amount for name, amount in pod_set.request.items()), default=0)
    return Change(key, words, apply, 1, kind="nodes", cost=cost / pod_set.min_count)


def _larger_node(pool: Queries, node_filter: NodeFilter, name: str) -> Change:
    """Only the node that it is pinned to can help."""
    node = pool.nodes.get(name) or Node(name)
    labels = _labels(pool, node_filter, node.labels)

    def allocatable(tasks: int) -> Resources:
        total = dict(node.allocatable)
        add(total, _task_size(node_filter.pod_set) | ({"pods": WHOLE} if "pods" in total else {}), tasks)
        return total

    def apply(draft: Draft, tasks: int) -> None:
        quantities = _as_quantities(allocatable(tasks))
        draft.events.append(NodeChanged(node=name, allocatable=quantities, labels=labels))

    def words(tasks: int) -> str:
        size = amounts(to_numbers(allocatable(tasks)))
        new = ", ".join(f"{key}={value}" for key, value in labels.items() if node.labels.get(key) != value)
        text = f"enlarge node {name} to {size}" if node.known else f"add node {name} with {size or 'any size'}"
        return text + (f", labelled {new}" if new else "")

    return Change(("node", name), words, apply, 1)


def _as_quantities(size: Resources) -> Quantities:
    return {**to_numbers(size)}


def _labels(pool: Queries, node_filter: NodeFilter, start: dict[str, str]) -> dict[str, str]:
    """`start`, with what the pod set's flavors, selector, affinity and constraints ask of a node."""
    pod_set = node_filter.pod_set
    labels = dict(start)
    for rule in pod_set.constraints:
        if rule.hard and rule.label:
            beside = pool.constraint_groups.get(rule.group, {}) if rule.group and rule.kind == "same" else {}
            taken = min((node.labels[rule.label] for node in beside if rule.label in node.labels), default=None)
            labels[rule.label] = taken or labels.get(rule.label, "new")
    labels |= {key: value for key, value in node_filter.labels if value} | pod_set.selector
    terms = (
        {rule.key: value for rule in term if (value := _value_for(rule))} for term in ((), *pod_set.affinity)
    )
    labellings = (labels | more for more in terms)
    return next((each for each in labellings if selects(each, pod_set.selector, pod_set.affinity)), labels)


def _value_for(rule: Requirement) -> str | None:
    first = rule.values[0] if rule.values else ""
    if rule.operator in ("Gt", "Lt") and first.removeprefix("-").isdecimal():
        return str(int(first) + (1 if rule.operator == "Gt" else -1))
    return {"In": first, "Exists": "true"}.get(rule.operator)


def more_containers(attempt: AttemptResult) -> Proposals:
    workload = attempt.workload
    if workload.run is None or not attempt.with_code("awaiting-containers"):
        return
    for pod_set in workload.shape.pod_sets:
        run_tasks = workload.run.tasks.values()
        unmatched = sum(task.pod_set.index == pod_set.index and not task.attempt for task in run_tasks)
        if unmatched:
            yield _containers(attempt.pool, workload, pod_set), unmatched * attempt.scale


def _containers(pool: Queries, workload: Workload, pod_set: PodSetInfo) -> Change:
    """New containers on a node that the pod set prefers or may use, or else on an invented node."""
    assert workload.run is not None
    flavor = next(iter(workload.run.pod_sets[pod_set.index].flavors.values()), None)
    node_filter, known = pool.node_filters(workload, pod_set, flavor)[0], pool.nodes
    avoid = {name for task in workload.run.tasks.values() if task.retries for name in task.retries.avoid}
    suitable = (
        name
        for name in (*workload.spec_of(pod_set).hosts, *sorted(known))
        if name not in avoid
        and not pool.is_blacklisted(name)
        and (name not in known or (known[name].state == "ready" and node_filter.selects(known[name])))
    )
    node, owner = pod_set.node_name or next(suitable, "another-node"), workload.submission.owner

    def apply(draft: Draft, count: int) -> None:
        for _ in range(min(count, _MOST_ADDED)):
            name, resources = draft.new_name("container"), _as_quantities(pod_set.request)
            draft.events.append(ContainerAllocated(container=name, node=node, resources=resources, owner=owner))

    def words(count: int) -> str:
        size = amounts(to_numbers(pod_set.request)) or "any size"
        return f"allocate {counted(min(count, _MOST_ADDED), 'container')} of {size} on node {node}"

    return Change(("containers", node, tuple(pod_set.request.items())), words, apply, 1, kind="containers")
