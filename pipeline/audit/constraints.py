"""Whether a placed gang keeps its hard constraints."""

from collections import Counter
from collections.abc import Iterable

from pipeline.audit.eligibility import objection_to_node
from pipeline.audit.findings import Breach
from pipeline.audit.model import Node, Part, Run
from pipeline.audit.pool import Pool
from topics.events import Constraint


def check_gang(pool: Pool, run: Run, spots: list[tuple[Part, Node]], is_fresh: bool) -> None:
    """The last of `spots` is not booked yet. Of a gang that waited for stops, only its own spread is judged."""
    if any(node.changed_after >= run.attempt for _, node in spots):
        return
    for rule in dict.fromkeys(rule for part in run.workload.parts.values() for rule in part.tasks.constraints):
        nodes = [node for part, node in spots if rule in part.tasks.constraints]
        if not rule.hard or rule.kind == "exclusive-host" or not nodes:
            continue
        own = _by_value(rule, Counter(nodes))
        if own.total() < len(nodes):
            raise Breach("constraint", f"one of its nodes has no {rule.label}")
        others = _by_value(rule, _earlier_co_tasks(pool, run, rule.group) if is_fresh else Counter())
        about = rule.label or "node"
        if rule.kind == "same":
            # Gangs that wait for stops have places that no decision has shown yet.
            joins_others = not others or own.keys() <= others.keys() or len(pool.unplaced) > 1
            if len(own) > 1 or not joins_others:
                raise Breach("constraint", f"it and its co-tasks do not share one {about}")
        elif rule.kind == "balanced":
            if is_fresh and not rule.group and len(run.workload.parts) == 1:
                _check_balance(pool, run, rule, own)
        else:
            for value, count in own.items():
                if count + others[value] > (rule.max or 1):
                    raise Breach("constraint", f"{about} {value} would have {count + others[value]} co-tasks")


def _by_value(rule: Constraint, tasks: Counter[Node]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for node, count in tasks.items():
        if (value := node.labels.get(rule.label) if rule.label else node.name) is not None:
            counts[value] += count
    return counts


def _earlier_co_tasks(pool: Pool, run: Run, group: str | None) -> Counter[Node]:
    if group is None:
        return Counter()
    own = (b.node for b in run.bookings() if any(rule.group == group for rule in b.part.tasks.constraints))
    return pool.co_tasks[group] - Counter(own)


def _check_balance(pool: Pool, run: Run, rule: Constraint, counts: Counter[str]) -> None:
    """No value gets a second task before each of the expected values has one."""
    if max(counts.values()) < 2:
        return
    if rule.values:
        balanced = len(counts) >= rule.values
    else:
        unused = _by_value(rule, Counter(_surely_eligible(pool, run))).keys() - counts.keys()
        balanced = not unused and max(counts.values()) - min(counts.values()) < 2
    if not balanced:
        raise Breach("constraint", f"its tasks are not balanced over {rule.label or 'nodes'}")


def _surely_eligible(pool: Pool, run: Run) -> Iterable[Node]:
    [part] = run.workload.parts.values()
    if part.tasks.node_name or any(rule.kind == "same" for rule in part.tasks.constraints):
        return
    flavors = [pool.queues.flavor(name) for name in run.flavors[part.name].values()]
    for node in pool.nodes.values():
        usable = node.known and node.state == "ready" and not node.has_failed
        if usable and not objection_to_node(part.tasks, flavors, node.labels, node.taints):
            yield node
