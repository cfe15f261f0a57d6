"""What must follow from events about nodes, containers and the configuration."""

from pipeline.audit.model import Container, Node
from pipeline.audit.pool import Pool
from topics.config import Config
from topics.events import ContainerAllocated, ContainerReleased, NodeChanged
from topics.quantities import parse_amounts
from topics.times import parse_time


def node_changed(pool: Pool, event: NodeChanged) -> None:
    node = pool.node(event.node)
    pool.ledger.count_node(node, -1)
    if event.state == "removed":
        _remove(pool, node)
        return
    labels = dict(node.labels)
    if event.allocatable is not None:
        node.allocatable = parse_amounts(event.allocatable)
    for ours, theirs in (
        ("own_labels", "labels"),
        ("taints", "taints"),
        ("rack", "rack"),
        ("unhealthy", "unhealthy_devices"),
    ):
        if (value := getattr(event, theirs)) is not None:
            setattr(node, ours, value)
    if event.state and event.state != node.state:
        node.state, node.state_since, node.deadline = event.state, pool.script.now, None
    if node.state == "draining" and event.deadline is not None:
        node.deadline = parse_time(event.deadline)
    is_new, node.known, node.changed_after = not node.known, True, pool.script.seq
    pool.ledger.count_node(node, 1)
    pool.watch_deadline(node)
    for run in {pool.run_of(booking) for booking in node.running()} if is_new or labels != node.labels else ():
        if run.adopted:
            pool.ledger.recharge(run, afresh=True)


def _remove(pool: Pool, node: Node) -> None:
    pool.epoch += 1
    for name in [name for name, container in pool.containers.items() if container.node == node.name]:
        _lose(pool, name)
    for booking in node.running():
        if booking.container is not None:
            pool.take_off(pool.run_of(booking), booking.task, revoked=True, stopped=True)
    for run in dict.fromkeys(pool.run_of(booking) for booking in node.running()):
        pool.evict(run)
    for stop in list(node.bookings.values()):
        pool.free(stop)
    del pool.nodes[node.name]


def container_allocated(pool: Pool, event: ContainerAllocated) -> None:
    if pool.config.placement == "containers" and f"released/{event.container}" not in pool.used_ids:
        container = pool.containers.setdefault(event.container, Container(event.node, None))
        if container.size is None:
            container.node, container.owner = event.node, event.owner or ""
            container.size = parse_amounts(event.resources)


def container_released(pool: Pool, event: ContainerReleased) -> None:
    if pool.config.placement == "containers":
        _lose(pool, event.container)


def _lose(pool: Pool, name: str) -> None:
    pool.use_up(f"released/{name}")
    if container := pool.containers.pop(name, None):
        for booking in container.bookings.values():
            if booking.stopping:
                pool.free(booking)
            else:
                pool.take_off(pool.run_of(booking), booking.task, revoked=True, stopped=True)


def configured(pool: Pool, config: Config) -> None:
    """`config` is valid in itself."""
    if config.placement != "containers" and any(run.placement == "containers" for run in pool.runs):
        return
    pool.epoch += 1
    if config == pool.config and list(config.queues) == list(pool.config.queues):
        return
    if config.stop_timeout != pool.config.stop_timeout and pool.script.seq:
        pool.change_stop_timeout(config.stop_timeout)
    in_use = {level for run in pool.runs for level in pool.queues.path(run.workload.queue)}
    pool.configure(config, {name: pool.queues.parents.get(name) for name in in_use - config.queues.keys()})
    for run in [run for run in pool.runs if pool.queues.in_state(run.workload.queue, "drain")]:
        pool.evict(run)
