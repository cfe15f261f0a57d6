"""A pool's configuration: every setting that can alter a decision."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from topics.limits import MAX_TOPOLOGY_LEVELS, MAX_WINDOWS
from topics.quantities import Quantity
from topics.selectors import Labels, Name, Taints, Tolerations
from topics.times import Seconds, TimeLimit, Timestamp
from topics.versions import FIRST_FORMAT

Count = Annotated[int, Meta(ge=0, le=2**31)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Factor = Annotated[float, Meta(ge=0, le=10**9)]


class Section(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Flavor(Section, frozen=True, kw_only=True):
    """A kind of capacity: the nodes that carry these labels."""

    labels: Labels = {}
    taints: Taints = ()
    tolerations: Tolerations = ()


class Quota(Section, frozen=True, kw_only=True):
    """`guaranteed` and `max` also take a percentage (`25%`), and `guaranteed` a weight (`2w`)."""

    guaranteed: Quantity | None = None
    borrow: Quantity | None = None
    lend: Quantity | None = None
    max: Quantity | None = None


class FlavorQuota(Section, frozen=True, kw_only=True):
    flavor: Name
    resources: dict[Name, Quantity | Quota]
    drop_max_with: tuple[Name, ...] = ()
    """While the `max` of one of these resources is more than the parent can have, no `max` here applies."""


class FlavorSearch(Section, frozen=True, kw_only=True):
    when_can_borrow: Literal["stop", "try-next"] = "stop"
    when_can_preempt: Literal["stop", "try-next"] = "try-next"
    preference: Literal["borrowing", "preemption"] = "borrowing"


class Preemption(Section, frozen=True, kw_only=True):
    """Whom this queue's workloads may evict. `min_runtime` and `movable` are about evicting them."""

    within_queue: Literal["never", "lower-priority", "lower-or-newer-equal-priority"] = "never"
    reclaim: Literal["never", "lower-priority", "any"] = "never"
    while_borrowing: Literal["never", "lower-priority", "entitled"] = "never"
    max_victim_priority: int | None = None
    min_runtime: Seconds = 0
    movable: bool = False


class UserShare(Section, frozen=True, kw_only=True):
    """YARN's user limit: active users split the queue, within a floor and a multiple of its guarantee."""

    minimum_percent: Percent = 100
    factor: Factor | None = 1
    weights: dict[Name, Factor] = {}
    step: dict[Name, Quantity] = {}
    """The resources that are compared, each with the smallest allocation that limits are rounded to."""


class Queue(Section, frozen=True, kw_only=True):
    parent: Name | None = None
    state: Literal["open", "closed", "hold", "drain"] = "open"
    """`closed` rejects submissions, `hold` starts nothing, `drain` also evicts. Binds the whole subtree."""
    order: Literal["fifo", "strict-fifo", "greedy"] = "fifo"
    tier: Count = 0
    """Among siblings, a lower tier is served first."""
    weight: Factor = 1
    reserve_after: Seconds | None = None
    backfill: Literal["arrival", "shortest-first"] = "arrival"
    quotas: tuple[FlavorQuota, ...] = ()
    split: Literal["exact", "in-turn"] = "exact"
    """How the children divide the guarantee. `in-turn` cuts claims that do not fit, where `exact` is strict."""
    default_flavor: Name | None = None
    """The only flavor for pod sets that select on none of the flavors' labels."""
    flavor_search: FlavorSearch = FlavorSearch()
    preemption: Preemption = Preemption()
    limits: dict[Name, Quantity] = {}
    """A cap on the subtree's use over all flavors."""
    user_limits: dict[Name, dict[Name, Quantity]] = {}
    """The same for each user. `*` stands for everyone who is not named."""
    user_share: UserShare | None = None
    max_running: Count | None = None
    max_workloads: Count | None = None
    """Waiting and running together. A submission past it is rejected."""
    max_workloads_per_user: Count | None = None
    default_time_limit: TimeLimit | None = None
    """For work that gives none. A queue without one has its parent's, or else the maximum."""
    max_time_limit: TimeLimit | None = None
    """A submission to the subtree that gives more is rejected."""
    namespaces: tuple[Name, ...] | None = None
    """The Kubernetes namespaces whose pods may use the subtree. Null is all. Only the bridge reads it."""


class Route(Section, frozen=True, kw_only=True):
    """Sends a user's or group's work to a queue, whose name may hold `%user`, `%primary_group` or
    `%secondary_group`. With neither `user` nor `group`, it matches everyone."""

    queue: Name
    user: Name | None = None
    group: Name | None = None
    override: bool = False
    """Apply even when the submission names a queue other than `default`."""


class ContainerPreemption(Section, frozen=True, kw_only=True):
    """Taking containers from less urgent tasks of the same owner."""

    percent: Percent = 0
    interval: Seconds = 3


class Matching(Section, frozen=True, kw_only=True):
    reuse: bool = True
    locality_delay: Seconds = 0.25
    rack_fallback: bool = True
    any_fallback: bool = False
    idle_timeout: Seconds | None = 5
    min_held: Count = 0
    preemption: ContainerPreemption = ContainerPreemption()


class Retry(Section, frozen=True, kw_only=True):
    """The first retry is immediate. The second waits `backoff`, which then doubles."""

    limit: Count = 3
    backoff: Seconds = 1
    max_backoff: Seconds = 300


class Blacklist(Section, frozen=True, kw_only=True):
    failures: Annotated[int, Meta(ge=1)] | None = 10
    """Failed attempts after which a node takes no more tasks; null for never."""
    ignore_at_percent: Percent | None = 33
    """The list is ignored while it holds this share of the nodes."""
    forget_after: Seconds | None = 3600
    """A node's failures are forgotten this long after its last."""


class Retention(Section, frozen=True, kw_only=True):
    """How long the ids of finished workloads and released containers are remembered."""

    seconds: Seconds = 7 * 86_400
    ids: Count = 250_000


class Search(Section, frozen=True, kw_only=True):
    """Bounds on the scheduler's work, counted in steps or the log's time. Null is no bound."""

    backfill_above: Count | None = 500
    """The next five apply only while the pool has more workloads than this, running and waiting."""
    reservations: Annotated[int, Meta(ge=1, le=2**31)] | None = 4
    """How many heads hold a reservation at once."""
    reserve_anyway_after: Seconds = 3600
    """A head that this bound has left out for so long gets a reservation beyond it."""
    queue_depth: Annotated[int, Meta(ge=1, le=2**31)] | None = 400
    """How many kinds of workload are tried in every cycle, split evenly between the queues that reserve."""
    backfill_interval: Seconds = 15
    """The rest are tried, and reservations are planned, in passes this far apart."""
    backfill_depth: Annotated[int, Meta(ge=1, le=2**31)] | None = 1000
    """How many kinds of workload one pass looks at. The next pass goes on with others."""
    placement_steps: Count | None = 10_000
    """For one gang, once its first choices of domains and nodes have failed."""
    victim_steps: Annotated[int, Meta(ge=1, le=2**31)] | None = 128
    """How long to look for cheaper victims in a large pool."""
    small_pool: Count | None = 64
    """While at most this many workloads run and this many wait, all look for victims in every cycle."""
    preemption_interval: Annotated[float, Meta(ge=1, le=10**10)] = 30
    """Otherwise a workload looks when it arrives, and then in passes this far apart, with a back-off."""
    cheap_eviction: Annotated[float, Meta(ge=1, le=10**10)] | None = 10
    """In a large, busy pool: the seconds of work of its own size that a preemptor may cost at once."""
    urgent_eviction: Annotated[float, Meta(ge=0, le=10**10)] | None = 3600
    """An urgent one may also cost this many seconds of an average running workload."""
    preemption_steps: Annotated[int, Meta(ge=1, le=2**31)] | None = 8000
    """For all such searches in one cycle. The rest follow 50 ms later."""
    fair_share_margin: Annotated[int, Meta(ge=0, le=10**6)] | None = 25
    """In a large, busy pool: by how many percent a rival's share must be higher for its work to be evicted."""
    fair_share_nominees: Annotated[int, Meta(ge=1, le=2**31)] | None = 2
    """In a large pool: how many siblings that would borrow are compared for each start, by lowest share."""


class Window(Section, frozen=True, kw_only=True):
    """From `start` to `end`, the nodes with these labels are closed to all but these queues' subtrees."""

    name: Name
    start: Timestamp
    end: Timestamp
    nodes: Labels = {}
    queues: tuple[Name, ...] = ()


class Config(Section, frozen=True, kw_only=True):
    format: int = FIRST_FORMAT
    placement: Literal["nodes", "containers", "none"] = "nodes"
    node_score: str = "best-fit"
    """The name of a scorer. The core checks it, since only the core knows which there are."""
    topology: Annotated[tuple[Name, ...], Meta(max_length=MAX_TOPOLOGY_LEVELS)] = ()
    """Node labels from widest to narrowest. Work fills the domains in use, so that whole ones stay free."""
    paused: bool = False
    stop_timeout: Seconds | None = 0
    """With None, a revoked task's room is held until its stop is confirmed."""
    start_timeout: Seconds | None = None
    unready_grace: Seconds | None = None
    reserve_grace: Seconds = 300
    """How long a head keeps its reservation once the loss of nodes has made it too large for the pool."""
    estimates: Literal["given", "learned"] = "given"
    """With `learned`, run times are predicted from finished work."""
    fair_sharing: bool = False
    usage_half_life: Annotated[float, Meta(gt=0, le=10**10)] | None = None
    retry: Retry = Retry()
    blacklist: Blacklist = Blacklist()
    retention: Retention = Retention()
    max_waiting: Count = 2_000_000
    max_tasks: Count = 100_000
    max_pod_sets: Count = 128
    max_match_bytes: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 128 * 2**20
    """What the matches of a gang may repeat in all: its annotations, names and requests."""
    matching: Matching = Matching()
    search: Search = Search()
    flavors: dict[Name, Flavor] = {}
    queues: dict[Name, Queue] = field(default_factory=lambda: {"default": Queue()})
    aliases: dict[Name, Name] = {}
    """Other names for queues, such as Kueue's local queues and YARN's short names."""
    routes: tuple[Route, ...] = ()
    windows: Annotated[tuple[Window, ...], Meta(max_length=MAX_WINDOWS)] = ()
    priority_classes: dict[Name, int] = {}
