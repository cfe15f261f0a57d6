"""One node: what is known of it, what runs on it, and the room that is left."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Final, NamedTuple, TypeAlias

from pipeline.core.model._gil import let_threads_run
from pipeline.core.model.devices import Devices, devices_with
from pipeline.core.model.resources import Resources, add
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.workloads import Stop, Task
from topics.events import NodeState
from topics.limits import MAX_DEVICES
from topics.quantities import WHOLE, is_device
from topics.selectors import Taint

PLENTY: Final = 1 << 60

Key: TypeAlias = tuple[Any, ...]
"""A node's entry in an index, or its score. It ends with the node's name, and lower is better."""

Use: TypeAlias = dict[tuple[str, int], int]
"""Amounts by resource and device. The device is -1 for a resource that has none."""


class Occupancy(NamedTuple):
    """Of the tasks that really run on a node, or have yet to stop there."""

    use: Use
    is_exclusive: bool


def device_count(amount: int) -> int:
    """How many devices a request sits on."""
    return -(-amount // WHOLE)


def exceeds_any_node(pod_set: PodSetInfo) -> bool:
    return any(device_count(amount) > MAX_DEVICES for _, amount in pod_set.devices)


def _use(bookings: Iterable[Task | Stop]) -> Use:
    use: Use = {}
    tasks: dict[PodSetInfo, int] = {}
    for booking in bookings:
        pod_set = booking.pod_set
        tasks[pod_set] = tasks.get(pod_set, 0) + 1
        if pod_set.devices:
            indices = iter(booking.devices)
            for resource, amount in pod_set.devices:
                for index in islice(indices, device_count(amount)):
                    use[resource, index] = use.get((resource, index), 0) + min(amount, WHOLE)
    for pod_set, count in tasks.items():
        for resource, amount in (*pod_set.plain, ("pods", WHOLE)):
            use[resource, -1] = use.get((resource, -1), 0) + amount * count
    return use


class Node:
    def __init__(self, name: str) -> None:
        self.name = name
        self.forget()
        self.blacklisted = False

        self.tasks: dict[Task, None] = {}
        self.stops: list[Stop] = []

        self.usable: Resources = {}  # `allocatable` less `foreign`, whose devices are the last ones
        self.free: Resources = {}  # for a device resource, the largest request that fits
        self.devices: dict[str, Devices] = {}
        self.pods_free = PLENTY
        self.load = 0  # how many tasks have room booked here
        self.exclusive = 0  # how many of them need the node to themselves
        self.overfull = False  # more is booked than it has, after an adoption or after it shrank
        self.schedulable = False
        self.key: Key | None = None  # its entry in the node indexes; None while it is left out

    def forget(self) -> None:
        """Reset all that `node-changed` events have said about the node."""
        self.known = False  # False while only tasks or containers have named it
        self.allocatable: Resources = {}
        self.foreign: Resources = {}  # what others use
        self.own_labels: dict[str, str] = {}
        self.rack: str | None = None
        self.labels: dict[str, str] = {}  # its own, and `rack`
        self.taints: tuple[Taint, ...] = ()
        self.unhealthy: tuple[int, ...] = ()
        self.state: NodeState = "ready"
        self.state_since = 0
        self.deadline: int | None = None
        self.drained = False  # the `drained` decision has been made

    def has_pod_slots(self) -> bool:
        """Whether it could hold a task at all. A node that lists no `pods` has no limit on them."""
        return self.usable.get("pods", WHOLE) >= WHOLE

    def is_open(self) -> bool:
        return self.schedulable and self.pods_free > 0 and not self.exclusive and not self.overfull

    def fits(self, pod_set: PodSetInfo) -> bool:
        free = self.free
        for resource, amount in pod_set.request.items():
            if free.get(resource, 0) < amount:
                return False
        # This and `copies` repeat `is_open`, since they are the most frequent calls of all.
        if self.exclusive or self.overfull or (pod_set.exclusive and self.load):
            return False
        return self.schedulable and self.pods_free > 0

    def copies(self, pod_set: PodSetInfo) -> int:
        """How many such tasks fit."""
        free = self.free
        copies = 1 if pod_set.exclusive else self.pods_free
        for resource, amount in pod_set.plain:
            if (fitting := free.get(resource, 0) // amount) < copies:
                copies = fitting
        if copies <= 0 or self.pods_free <= 0 or not self.schedulable:
            return 0
        if self.exclusive or self.overfull or (pod_set.exclusive and self.load):
            return 0
        for resource, amount in pod_set.devices:
            if (largest := free.get(resource, 0)) < amount:
                return 0
            if amount >= WHOLE:
                copies = min(copies, largest // amount)
            else:
                copies = min(copies, self.devices[resource].fractions(amount))
        return copies

    def copy_of_room(self) -> "Node":
        """A node that can be booked without changing this one. It knows no tasks, labels or sizes."""
        copy = Node(self.name)
        copy.unhealthy, copy.schedulable, copy.overfull = self.unhealthy, self.schedulable, self.overfull
        copy.pods_free, copy.load, copy.exclusive = self.pods_free, self.load, self.exclusive
        copy.free = dict(self.free)
        copy.devices = {resource: own.copy() for resource, own in self.devices.items()}
        return copy

    def swap_room(self, copy: "Node") -> None:
        """With a node that `copy_of_room` made."""
        self.free, copy.free, self.devices, copy.devices = copy.free, self.free, copy.devices, self.devices
        self.pods_free, copy.pods_free = copy.pods_free, self.pods_free
        self.load, copy.load = copy.load, self.load
        self.exclusive, copy.exclusive = copy.exclusive, self.exclusive
        self.overfull, copy.overfull = copy.overfull, self.overfull

    def spare(self, resource: str) -> int:
        """All that is free of a resource, even if that is spread over devices."""
        return self.devices[resource].spare() if resource in self.devices else self.free.get(resource, 0)

    def book(self, pod_set: PodSetInfo, devices: tuple[int, ...], sign: int) -> None:
        """Take one task's room, or with -1 give it back. Resources that the node does not list are free."""
        let_threads_run()
        free = self.free
        for resource, amount in pod_set.plain:
            if resource in free:
                free[resource] -= sign * amount
        first = 0
        for resource, amount in pod_set.devices:
            last = first + device_count(amount)
            if resource in free:
                own = self.devices[resource]
                if amount > WHOLE:
                    own.take_whole(devices[first:last], sign)
                else:
                    for index in devices[first:last]:
                        own.take(index, sign * amount)
                free[resource] = own.largest_request()
            first = last
        self.pods_free -= sign
        self.load += sign
        if pod_set.exclusive:
            self.exclusive += sign
        if self.overfull or sign > 0:
            self.overfull = bool(free) and min(free.values()) < 0

    def recount(self, with_stops: bool = True) -> None:
        """Derive the room from scratch.

        A victim that is stopping and the preemptor that waits for its room never run together, so only the
        larger of the two is counted. That does not hold for a task revoked after the preemptor's admission.
        """
        let_threads_run()
        tasks = [task for task in self.tasks if task.container is None]
        stops = [stop for stop in self.stops if stop.container is None] if with_stops else []
        use = _use(tasks)
        if stops:
            claims = [task for task in tasks if not task.attempt]
            last_claim = max([task.run.attempt for task in claims], default=0)
            claimed, claimable = _use(claims), _use(stop for stop in stops if stop.facts.revoked < last_claim)
            for where, amount in _use(stops).items():
                use[where] = use.get(where, 0) + amount - min(claimed.get(where, 0), claimable.get(where, 0))

        self.usable = self._less_foreign() if self.foreign else self.allocatable
        self.free = {}
        self.devices = {}
        by_device: dict[str, list[int]] = {}
        for resource, amount in self.usable.items():
            if is_device(resource):
                whole, part = divmod(amount, WHOLE)
                taken = device_count(self.allocatable[resource]) - device_count(amount)
                by_device[resource] = [WHOLE] * whole + ([part] if part else []) + [0] * taken
        for (resource, index), amount in use.items():
            if (own := by_device.get(resource)) is not None:
                own += [0] * (index + 1 - len(own))
                own[index] -= amount
        for resource, amount in self.usable.items():
            if resource in by_device:
                self.devices[resource] = devices_with(by_device[resource], self.unhealthy)
                self.free[resource] = self.devices[resource].largest_request()
            elif resource != "pods":
                self.free[resource] = amount - use.get((resource, -1), 0)
        self.pods_free = (self._capacity("pods", -1) - use.get(("pods", -1), 0)) // WHOLE
        booked: list[Task | Stop] = [*tasks, *stops]
        self.load = len(booked)
        self.exclusive = sum([each.pod_set.exclusive for each in booked])
        self.overfull = min(self.free.values(), default=0) < 0
        self.schedulable = self.known and self.state == "ready" and not self.blacklisted

    def _less_foreign(self) -> Resources:
        return {name: max(0, amount - self.foreign.get(name, 0)) for name, amount in self.allocatable.items()}

    def _capacity(self, resource: str, device: int) -> int:
        if device >= 0:
            return max(0, min(WHOLE, self.usable.get(resource, 0) - device * WHOLE))
        return self.usable.get(resource, PLENTY * WHOLE if resource == "pods" else 0)

    def occupancy(self) -> Occupancy:
        present: list[Task | Stop] = [task for task in self.tasks if task.attempt and task.container is None]
        present += [stop for stop in self.stops if stop.container is None]
        return Occupancy(_use(present), any(each.pod_set.exclusive for each in present))

    def is_clear_for(self, claims: list[Task], occupancy: Occupancy) -> bool:
        """Whether tasks that wait for victims to stop could now start beside all that still runs here."""
        use = occupancy.use
        if occupancy.is_exclusive or (use and any(each.pod_set.exclusive for each in claims)):
            return False
        wanted, unhealthy = _use(claims), set(self.unhealthy)
        # A task may be booked on a device that the node does not list, so free devices do not prove room.
        totals = {resource: 0 for resource, device in wanted if device >= 0}
        for (resource, _), amount in [*use.items(), *wanted.items()] if totals else []:
            if resource in totals:
                totals[resource] += amount
        if any(total > self.usable.get(resource, 0) for resource, total in totals.items()):
            return False
        return self.schedulable and all(
            use.get(where, 0) + amount <= self._capacity(*where) and where[1] not in unhealthy
            for where, amount in wanted.items()
        )

    def guess_devices(self) -> list[Task]:
        """Find devices for adopted tasks that named none, around those that did. Returns those that moved."""
        moved = []
        first_with_room: dict[tuple[str, int], int] = {}  # by resource and amount; devices only fill up here
        use = _use(task for task in self.tasks if not task.guessed and task.container is None)
        for task in sorted((task for task in self.tasks if task.guessed), key=lambda task: task.attempt):
            devices: list[int] = []
            for resource, amount in task.pod_set.devices:
                each = min(amount, WHOLE)
                index = first_with_room.get((resource, each), 0)
                for _ in range(device_count(amount)):
                    while use.get((resource, index), 0) + each > WHOLE:
                        index += 1
                    use[resource, index] = use.get((resource, index), 0) + each
                    devices.append(index)
                first_with_room[resource, each] = index
            if task.devices != tuple(devices):
                task.devices = tuple(devices)
                moved.append(task)
        return moved

    def used(self) -> Resources:
        total: Resources = {}
        for task in self.tasks:
            add(total, task.pod_set.request)
        return total
