"""Legal events that once stalled a worker. Each test counts the work, and none looks at a clock."""

from collections import Counter
from random import Random

import pytest

from pipeline.core.admission.requests import AdmissionRequest
from pipeline.core.model import labels
from pipeline.core.model.devices import devices_with
from pipeline.core.model.nodes import Node
from pipeline.core.placement import node_lists
from pipeline.core.placement.feasible import FeasibleNodes
from pipeline.core.placement.indexes import NodeIndex
from pipeline.core.placement.packing import Packer
from pipeline.core.placement.room import Domain
from pipeline.core.queueing.indexed.nomination import NominationRound
from pipeline.core.queueing.reservations import planning
from pipeline.core.scheduler import Scheduler
from pipeline.explain.budget import Budget
from pipeline.explain.fixes import endings
from pipeline.explain.fixes.search import find_fixes
from pipeline.explain.snapshot import Snapshot
from tests.pipeline.core.counted import Counted
from tests.pipeline.core.driver import Driver, configure, finish, kind, node, quota, submit
from tests.pipeline.core.test_racks import GPUS, alike_racks, in_own_racks, same
from topics.codec import encode
from topics.selectors import Requirement, Taint, Toleration
from topics.stored import MAX_RECORD_BYTES

FRACTION = {"gpu": "50m"}
PREEMPTING = {"default": {"preemption": {"within_queue": "lower-priority"}}}


@pytest.fixture
def pool(monkeypatch):
    return Counted(monkeypatch)


@pytest.mark.parametrize("is_reported", [False, True])
def test_a_node_is_recounted_a_few_times_however_many_tasks_stop_on_it(pool, is_reported):
    pool.count(Node, "recount")
    pool.send(configure(stop_timeout=30, queues=PREEMPTING), node("n", {"gpu": 25}))
    pool.send(submit("old", FRACTION, count=500))
    attempt = pool.decisions[0].attempt
    assert pool.send(submit("new", FRACTION, count=500, priority=1))["revoked"] == 500
    assert pool.calls["recount"] < 10
    decided = pool.send(finish("old", attempt=attempt)) if is_reported else pool.send(after=60)
    assert decided["matched"] == 500 and pool.calls["recount"] < 10


def test_a_node_is_recounted_once_for_an_adopted_gang(pool):
    pool.count(Node, "recount", "guess_devices")
    pool.send(node("n", {"gpu": 25}))
    assert pool.send(submit("w", FRACTION, count=500, node_name="n", running={}))["matched"] == 500
    assert pool.calls == {"recount": 1, "guess_devices": 1}
    assert Counter(each.devices for each in pool.decisions[1:]) == {(index,): 20 for index in range(25)}


def test_an_adopted_gang_is_guessed_around_the_devices_that_it_names():
    pool = Driver(node("n", {"gpu": 2}))
    tasks = [{"task": "main/0", "node": "n"}, {"task": "main/1", "node": "n", "devices": [0]}]
    _, *matches = pool.send(submit("w", {"gpu": 1}, count=2, running={"tasks": tasks}))
    assert [each.devices for each in matches] == [(1,), (0,)]


def test_a_running_workload_on_too_many_devices_is_refused():
    pool = Driver(node("n", GPUS))
    assert not pool.send(submit("w", {"gpu": 4096}, count=100_000, node_name="n", running={}))
    assert "more than 262144 devices in all" in pool.outcome.refused[0].message


def test_devices_taken_together_or_one_by_one_leave_the_same():
    random = Random(0)
    for _ in range(200):
        free = random.choices([1000, 1000, 400, 0, -1000], k=6)
        together, singly = (devices_with(list(free), [1]) for _ in range(2))
        indices = tuple(random.choices(range(6), k=3))
        for sign in (1, -1):
            together.take_whole(indices, sign)
            for index in indices:
                singly.take(index, sign * 1000)
            assert (together.free, together.total, together.levels) == (
                singly.free,
                singly.total,
                singly.levels,
            )


def test_a_range_of_devices_is_found_and_taken_as_each_alone_would_be():
    random = Random(0)
    for _ in range(200):
        free = random.choices([1000, 400, 0], weights=[60, 1, 1], k=60)
        unhealthy = random.sample(range(60), random.randrange(2))
        together, singly = (devices_with(list(free), unhealthy) for _ in range(2))
        whole = [index for index, amount in enumerate(singly.usable()) if amount == 1000]
        assert together.untouched(20) == whole[:20]
        first = random.randrange(40)
        indices = tuple(random.choice([whole[:20], range(first, first + 20), range(first + 19, first, -1)]))
        for sign in (1, -1):
            together.take_whole(indices, sign)
            for index in indices:
                singly.take(index, sign * 1000)
            assert (together.free, together.total) == (singly.free, singly.total)
            assert together.levels == singly.levels


class Unwalkable(list):
    def __iter__(self):
        raise AssertionError("every device was visited")


@pytest.mark.parametrize("score", ["best-fit", "spread", "least-fragmentation"])
def test_a_fraction_is_placed_without_visiting_every_device(pool, monkeypatch, score):
    def guarded(free, unhealthy):
        devices = devices_with(free, unhealthy)
        devices.free = Unwalkable(free)
        return devices

    monkeypatch.setattr("pipeline.core.model.nodes.devices_with", guarded)
    pool.send(configure(node_score=score), node("n", {"gpu": 4096}, unhealthy_devices=[0]))
    assert pool.send(submit("w", FRACTION, count=200))["matched"] == 200
    per_device = Counter(each.devices for each in pool.decisions[1:])
    assert (0,) not in per_device and max(per_device.values()) <= 20


def test_many_taints_and_affinity_terms_are_not_compared_pair_by_pair(pool):
    pool.count(labels, "_tolerates", "meets")
    taints = [{"key": "t", "value": str(index)} for index in range(100)]
    terms = [[{"key": "rack", "operator": "In", "values": [f"r{49 + index}"]}] for index in range(100)]
    pool.send(*[node(f"n{index}", GPUS, rack=f"r{index}", taints=taints) for index in range(50)])
    pool.send(submit("w", GPUS, tolerations=taints, node_affinity=terms))
    assert pool.decisions[-1].node == "n49"
    assert pool.calls.total() < 500


def test_the_indexes_of_taints_and_affinity_agree_with_comparing_each():
    random, words = Random(0), ["1", "2", "3"]

    def requirement():
        operator = random.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        return Requirement(random.choice("ab"), operator, tuple(random.sample(words, random.randrange(3))))

    def toleration():
        operator = random.choice(["Equal", "Equal", "", "Exists", "Gt", "Lt"])
        effect = random.choice(["", "NoSchedule", "NoExecute"])
        return Toleration(random.choice([*"abcdefgh", ""]), operator, random.choice(words), effect)

    for _ in range(1000):
        terms = tuple(tuple(requirement() for _ in range(random.randrange(4))) for _ in range(2))
        own = {key: random.choice(words) for key in "ab" if random.random() < 0.8}
        assert labels.AffinityIndex(terms).selects(own) == labels.selects(own, {}, terms)
        many = tuple(toleration() for _ in range(12))
        taint = Taint("a", random.choice(words), random.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"]))
        expected = all(labels.untolerated([taint], (each,)) for each in many)
        assert bool(labels.untolerated([taint], many)) == expected


def parts(*sizes, **fields):
    return [{"name": f"p{index}", "requests": {"gpu": size}, **fields} for index, size in enumerate(sizes)]


@pytest.mark.parametrize(
    "gang",
    [
        submit("w", pod_sets=parts(8, 8, 8, 8, 8, 8, 8)),  # too few nodes
        submit("w", pod_sets=parts(5, 5, 5, 5, 5, 6, 3, 3, 3, 3, 3, 3)),  # only a search shows it
        in_own_racks([2, 2, 2]),
    ],
)
def test_a_gang_that_fits_only_in_parts_is_not_tried_again_until_a_node_gains_room(pool, gang):
    pool.count(AdmissionRequest, "place")
    pool.send(*alike_racks(2, 3), node("other", {"cpu": 8}))
    pool.send(submit("first", {"cpu": 1}))
    assert pool.send(gang) == {"pending": 1}
    for event in (finish("first"), submit("small", {"cpu": 1}), finish("small")):
        assert pool.send(event) and not pool.calls
    assert pool.send(*[node(f"new{index}", GPUS, rack="new") for index in range(2)])["admitted"] == 1


def test_pod_sets_that_have_quota_only_in_parts_wait_for_quota(pool):
    pool.count(AdmissionRequest, "__init__")
    pool.send(configure(queues={"default": {"quotas": quota(gpu=8)}}), node("n", {"gpu": 16}))
    pool.send(submit("first", {"gpu": 2}))
    assert pool.send(submit("w", pod_sets=parts(4, 4))) == {"pending": 1}
    pool.send()
    assert not pool.calls
    assert pool.send(finish("first"))["admitted"] == 1


def test_a_search_that_ran_out_of_steps_is_repeated_only_after_a_node_has_changed(pool):
    pool.count(Packer, "book")
    pool.send(configure(search={"placement_steps": 5}), *alike_racks(2, 3), node("other", {"cpu": 8}))
    pool.send(submit("w", pod_sets=parts(5, 5, 5, 5, 5, 6, 3, 3, 3, 3, 3, 3)))
    assert pool.calls
    assert pool.send(submit("waits", {"cpu": 9})) == {"pending": 1} and not pool.calls
    assert pool.send(submit("starts", {"cpu": 1}))["admitted"] == 1 and pool.calls


@pytest.mark.parametrize("seed", range(12))
def test_hints_for_whole_gangs_hide_no_admission(seed):
    """The driver compares each cycle with a restored scheduler, which has no hints and remembers no failure."""
    random = Random(seed)
    rules = [same("rack"), same("rack", group="g"), same("rack", group="h"), same("rack", False)]
    rules += [{"kind": "unique"}, {"kind": "unique", "label": "rack"}, {"kind": "balanced", "label": "rack"}]
    rules += [{"kind": "max-per-node", "label": "rack", "max": 2, "group": "g"}, {"kind": "exclusive-host"}]
    score = random.choice(["best-fit", "spread", "least-fragmentation"])
    pool = Driver(*alike_racks(3, 2), node_score=score, search={"placement_steps": random.choice([6, 10_000])})
    for turn in range(30):
        if pool.running() and random.random() < 0.35:
            pool.send(finish(random.choice(pool.running())))
            continue
        pod_sets = parts(*random.choices([1, 3, 4, 5], k=random.choice([1, 2, 3])))
        for each in pod_sets:
            each |= {
                "count": random.choice([1, 1, 2]),
                "constraints": random.sample(rules, random.randrange(3)),
            }
        pool.send(submit(f"w{turn}", pod_sets=pod_sets))
    assert {"admitted", "pending"} <= set(map(kind, pool.decisions))


@pytest.mark.parametrize("score", ["best-fit", "spread"])
@pytest.mark.parametrize("topology", [[], ["block", "rack"]])
def test_many_pod_sets_share_one_ranking_and_are_placed_as_if_each_had_its_own(
    pool, monkeypatch, score, topology
):
    def place():
        pool.scheduler = Scheduler()
        pool.send(configure(node_score=score, topology=topology), *alike_racks(30, 2))
        pool.send(*[submit(f"old{index}", {"gpu": 1 + index % 8}) for index in range(30)])
        gang = in_own_racks([2] * 24)
        for index, pod_set in enumerate(gang["pod_sets"]):
            pod_set["requests"] = {"gpu": f"{500 + index}m" if index % 2 else 1 + index % 8}
        assert pool.send(gang)["matched"] == 48
        return pool.decisions, pool.calls["by_value"], pool.calls["ranked"]

    pool.count(node_lists, "by_value")
    pool.count(FeasibleNodes, "ranked")
    decisions, groupings, rankings = place()
    assert groupings < 10 and rankings < 10
    monkeypatch.setattr(node_lists, "_FEW_KINDS", 100)
    assert place()[0] == decisions


@pytest.mark.parametrize("has_room", [True, False])
def test_the_reasons_for_a_wait_count_every_node_only_if_the_best_will_not_do(pool, has_room):
    pool.count(Node, "copies")
    pool.send(configure(paused=True), *alike_racks(300, 1))
    pool.send(node("z", GPUS, rack="Ar0r", labels={"block": "B" if has_room else "A"}))
    rules = [same("rack"), {"kind": "unique", "label": "block"}]
    pool.send(submit("small", pod_sets=parts(1, 2, 3, constraints=rules)))
    assert pool.calls["copies"] < 300
    pool.send(submit("pair", GPUS, count=2, constraints=rules))
    assert [each.code for each in pool.decisions[0].reasons] == ["paused", *["constraint"] * (not has_room)]


def test_the_reasons_for_a_wait_compare_no_domains(pool):
    pool.count(Domain, "slack")
    rules = [same("rack"), {"kind": "unique", "label": "block", "group": "g"}]
    pool.send(configure(paused=True), *alike_racks(30, 2))
    assert pool.send(submit("w", pod_sets=parts(1, 2, 3, constraints=rules))) == {"pending": 1}
    assert not pool.calls


def test_a_search_for_victims_places_the_gang_a_bounded_number_of_times(pool):
    pool.count(Node, "book")
    search = {"placement_steps": 1000, "small_pool": None}
    pool.send(configure(queues=PREEMPTING, search=search), *[node(f"n{i}", {"cpu": 100}) for i in range(6)])
    pool.send(*[submit(f"old{index}", {"cpu": 1}) for index in range(600)])
    pod_sets = [{"name": name, "count": 110, "requests": {"cpu": 1, "memory": 0}} for name in "ab"]
    pod_sets[0]["constraints"] = [{"kind": "max-per-node", "max": 30}]
    decided = pool.send(submit("w", pod_sets=pod_sets, priority=1))
    assert (decided["preempted"], decided["matched"]) == (220, 220)
    assert pool.calls["book"] < 120_000


def test_a_search_for_victims_that_runs_out_of_steps_still_finds_some(pool):
    pool.count(Packer, "book")
    search = {"placement_steps": 1000, "cheap_eviction": None}
    pool.send(configure(queues=PREEMPTING, search=search), node("far", GPUS, rack="b"), submit("oldest", GPUS))
    pool.send(*[node(f"n{index}", GPUS, rack="a") for index in range(500)], after=100)
    pool.send(*[submit(f"old{index}", GPUS) for index in range(500)])
    rules = [{"kind": "unique", "label": "rack"}]
    decided = pool.send(submit("w", GPUS, count=2, constraints=rules, priority=1))
    assert (decided["preempted"], decided["matched"]) == (2, 2)
    assert pool.calls["book"] < 400


def test_a_workload_has_one_budget_for_all_of_its_sizes_and_flavors(pool):
    pool.count(AdmissionRequest, "place")
    quotas = [entry for name in "abcdefgh" for entry in quota(name, gpu=10**6)]
    config = configure(
        flavors={name: {} for name in "abcdefgh"},
        queues={"default": {"quotas": quotas}},
        search={"placement_steps": 1000},
    )
    pool.send(config, *alike_racks(100, 3))
    pod_sets = parts(5, 4)
    pod_sets[0] |= {"count": 290, "min_count": 1}
    pod_sets[1] |= {"count": 200, "constraints": [{"kind": "exclusive-host"}]}
    assert pool.send(submit("w", pod_sets=pod_sets))["admitted"] == 1
    assert pool.calls["place"] < 64


@pytest.mark.parametrize("has_nodes", [True, False])
def test_the_demand_for_nodes_grows_in_step_with_unlike_requests(monkeypatch, has_nodes):
    def work(workloads):
        pool = Counted(monkeypatch)
        pool.send(*[node("n", {"cpu": 1000}, state="cordoned")] * has_nodes)
        pool.send(*(submit(f"w{index}", {"cpu": 600 + index / 1000}) for index in range(workloads)))
        pool.count(Node, "copies", "book")
        assert sum(each.count for each in pool.scheduler.queries.demand()) == workloads
        return pool.calls.total()

    assert work(1000) < 2.2 * work(500)


def test_a_burst_within_many_guarantees_asks_few_queues_for_each_start(pool):
    queues = {"org": {}, **{f"q{n}": {"parent": "org", "quotas": quota(cpu=2)} for n in range(200)}}
    pool.send(configure(queues=queues, fair_sharing=True), node("n", {"cpu": 400}))
    pool.count(NominationRound, "ask")
    assert pool.send(*(submit(f"w{n}", {"cpu": 1}, queue=f"q{n % 200}") for n in range(400)))["admitted"] == 400
    assert pool.calls["ask"] <= 400


@pytest.mark.parametrize("settings", [{}, {"usage_half_life": 600}])
@pytest.mark.parametrize("must_borrow", [False, True])
def test_a_burst_over_many_queues_that_tie_asks_few_for_each_start(pool, settings, must_borrow):
    leaf = {"parent": "org", "quotas": quota(cpu=0) if must_borrow else []}
    queues = {"org": {"quotas": quota(cpu=400) if must_borrow else []}, **{f"q{n}": leaf for n in range(200)}}
    pool.send(configure(queues=queues, fair_sharing=True, **settings), node("n", {"cpu": 400}))
    pool.count(NominationRound, "ask")
    assert pool.send(*(submit(f"w{n}", {"cpu": 1}, queue=f"q{n % 200}") for n in range(400)))["admitted"] == 400
    assert pool.calls["ask"] < 400 * 8


def flavored(count, cpu, **queue):
    """A queue with so many flavors, each of one node."""
    names = [f"f{n}" for n in range(count)]
    quotas = [entry for name in names for entry in quota(name, cpu=cpu)]
    flavors = {name: {"labels": {"kind": name}} for name in names}
    nodes = [node(name, {"cpu": cpu}, labels={"kind": name}) for name in names]
    return {"flavors": flavors, "queues": {"default": {"quotas": quotas, **queue}}}, nodes


def test_a_head_that_can_start_at_once_gets_no_forecast_for_the_flavors_that_are_full(pool):
    config, nodes = flavored(8, cpu=75, reserve_after=0)
    pool.send(configure(**config), *nodes)
    pool.count(planning, "choose_nodes")
    assert pool.send(*(submit(f"w{n}", {"cpu": 1}, estimate=100 + n) for n in range(600)))["admitted"] == 600
    assert pool.calls["choose_nodes"] <= 600


@pytest.mark.parametrize(("steps", "compares_all"), [(1000, False), (None, True)])
def test_a_costly_head_compares_flavors_only_within_its_budget(pool, steps, compares_all):
    config, nodes = flavored(16, cpu=100, reserve_after=0)
    pool.send(configure(**config, search={"placement_steps": steps, "backfill_above": None}), *nodes)
    fillers = [submit(f"w{n}", {"cpu": 1}, estimate=5000 - n) for n in range(1600)]
    pool.send(*fillers)
    pool.count(planning, "choose_nodes")
    pod_sets = [{"name": f"p{n}", "requests": {"cpu": 12}} for n in range(8)]
    pool.send(submit("head", pod_sets=pod_sets, estimate=10))
    assert "reservation/head" in dict(pool.scheduler.rows())
    assert (pool.calls["choose_nodes"] >= 16) == compares_all


def test_a_gang_with_many_selectors_keeps_their_indexes_between_its_searches(pool):
    pool.send(configure(queues=PREEMPTING), *(node(f"n{n}", {"cpu": 1}) for n in range(100)))
    pool.send(*(submit(f"w{n}", {"cpu": 1}) for n in range(100)))
    pool.count(NodeIndex, "__init__")
    terms = [[[{"key": f"k{n}", "operator": "DoesNotExist"}]] for n in range(96)]
    pod_sets = [{"name": f"p{n}", "requests": {"cpu": 1}, "node_affinity": terms[n]} for n in range(96)]
    assert pool.send(submit("gang", pod_sets=pod_sets, priority=1))["matched"] == 96
    assert pool.calls["__init__"] == 96
    cluster = pool.scheduler._pool.cluster
    pool.send(finish("gang"))
    assert len(cluster._indexes) < 32, "indexes that nobody uses are still kept up to date"


def test_a_wait_for_every_resource_of_many_flavors_fits_in_a_kafka_record(pool):
    request = {f"resource-{n}": 2 for n in range(250)}
    quotas = [entry for n in range(32) for entry in quota(f"f{n}", **dict.fromkeys(request, 1))]
    config = configure(placement="none", flavors={f"f{n}": {} for n in range(32)})
    config["config"]["queues"] = {"default": {"quotas": quotas}}
    assert pool.send(config, submit("w", request)) == {"pending": 1}
    assert len(encode(pool.decisions[0])) < MAX_RECORD_BYTES // 10


def test_the_search_for_fixes_stops_between_pod_sets_once_its_time_is_up(pool, monkeypatch):
    pool.send(*(node(f"n{n}", {"cpu": 1}) for n in range(8)), *(submit(f"w{n}", {"cpu": 1}) for n in range(8)))
    pool.send(submit("gang", pod_sets=[{"name": f"p{n}", "requests": {"cpu": 1}} for n in range(8)]))
    pool.send(finish("w0"))
    pool.count(endings._Clearing, "plan")
    monkeypatch.setattr(Budget, "left", lambda _: 0 if pool.calls["plan"] else 100)
    pool.calls.clear()
    _, is_complete = find_fixes(Snapshot.of(pool.scheduler), "gang", 100)
    assert (is_complete, pool.calls["plan"]) == (False, 1)
