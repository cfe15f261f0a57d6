"""Real traces, replayed once for both their figures and the audit."""

import gc

import pytest

import allotter
from pipeline.audit import audit
from pipeline.replay.log import Log
from pipeline.replay.problems import Problems
from tests.pipeline.replay.logs import configure, queue
from topics.codec import convert_event


@pytest.fixture(scope="module", autouse=True)
def no_collections():
    """They would walk every decision that is kept for the audit, again and again."""
    gc.disable()
    yield
    gc.enable()


def replay_and_audit(log, config=None):
    replay = allotter.replay(log, config)
    decisions = list(replay)
    report = audit(Log([log], Problems(pytest.fail)).cycles(), decisions, config=config)
    assert (report.findings, report.decisions) == ([], len(decisions))
    return replay.summary().pools["default"], decisions


@pytest.fixture(scope="module")
def philly(shared, tmp_path_factory):
    """The log, and a configuration of 15 tenants of 40 GPUs each in one tree."""
    log = tmp_path_factory.mktemp("philly") / "events.jsonl"
    allotter.import_trace("philly", [shared / "data/philly/philly.csv.gz"], log)
    events = (entry.event for entry in Log([log], Problems(pytest.fail)).entries())
    tenants = sorted({event.queue for event in events if isinstance(event, allotter.WorkloadSubmitted)})
    assert len(tenants) == 15

    def under(**bounds):
        queues = {"cluster": {}} | {
            name: queue({"guaranteed": 40, **bounds}, parent="cluster") for name in tenants
        }
        return log, convert_event(configure(placement="none", queues=queues)).config

    return under


@pytest.fixture(scope="module")
def borrowing(philly):
    return replay_and_audit(*philly())[0]


def test_philly_finishes_and_peaks_at_its_quota(borrowing):
    assert borrowing.total.finished == 82_247
    assert borrowing.total.use["gpu"].peak == 600
    assert borrowing.never_start == []


def test_philly_without_borrowing_waits_longer_and_names_what_can_never_start(philly, borrowing):
    fixed = allotter.replay(*philly(borrow=0)).summary().pools["default"]
    assert fixed.total.waits.mean > 10 * borrowing.total.waits.mean
    assert max(each.use["gpu"].peak for each in fixed.queues.values()) == 40
    causes = sorted((stuck.reasons[0].code, stuck.reasons[0].requested) for stuck in fixed.never_start)
    assert causes == [("exceeds-quota", 64)] * 6 + [("exceeds-quota", 128)] * 3
    assert fixed.total.finished == 82_247 - 9


def test_the_openb_pods_replay_onto_its_nodes(shared, tmp_path):
    files = [
        shared / "data/openb" / name for name in ("openb_node_list_all_node.csv", "openb_pod_list_default.csv")
    ]
    allotter.import_trace("openb", files, log := tmp_path / "events.jsonl")
    pool, decisions = replay_and_audit(log)
    assert log.read_text().count('"node-changed"') == 1523
    assert pool.total.use["gpu"].guaranteed == 6212
    assert pool.total.finished == sum(isinstance(each, allotter.Matched) for each in decisions) == 8152
